/* What git would ignore in a directory of this host, found by reading its files. Git is never run. */
#pragma once

#include "transfer/ignore.h"

struct afs_checkout;

/* For the tree at the absolute, resolved path `top`. It need not be a repository, and may lie inside one. */
int afs_checkout_open(const char *top, struct afs_checkout **ret, struct afs_error *err);
void afs_checkout_free(struct afs_checkout *checkout);
AFS_DEFINE_AUTO(afs_checkout, afs_checkout_free)

/* The paths below are absolute, and come in the order of a depth-first walk. */

/* Takes up the rules of a directory, and of the repository that it may be. */
int afs_checkout_enter(struct afs_checkout *checkout, const char *dir, struct afs_error *err);
void afs_checkout_leave(struct afs_checkout *checkout);
/* 1 if path, in the directory entered last, is ignored and git tracks nothing at or below it. Else 0. */
int afs_checkout_ignores(struct afs_checkout *checkout, const char *path, bool is_dir, struct afs_error *err);
