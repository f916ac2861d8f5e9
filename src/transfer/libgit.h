/* libgit2, cut off from the host's git configuration. */
#pragma once

#include <git2.h>
#include <glib.h>

#include "base/error.h"

/* Call it before any of libgit2's functions. */
void afs_libgit_start(void);

const char *afs_libgit_message(void);
#define afs_fail_libgit(err) afs_fail((err), EIO, "%s", afs_libgit_message())
