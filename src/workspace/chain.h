/* A chain is a GPtrArray of one journal's generations, oldest first. */
#pragma once

#include "workspace/commit.h"

GPtrArray *afs_chain_new(void);

/* The journals in a folder, as a GPtrArray of chains. A file that cannot be read at all is set aside. */
int afs_chains_load(int dir_fd, GPtrArray **ret, struct afs_error *err);

/* Discards the generations that manifest, which may be NULL, shows to be committed. */
void afs_chain_drop_saved(GPtrArray *chain, const struct afs_entry *manifest);
/* Takes from chain what follows a torn or missing generation, and returns that as another chain. */
GPtrArray *afs_chain_cut_at_gap(GPtrArray *chain);
/* Whether chain, which is not empty, applies to the files of manifest; NULL means no files. */
bool afs_chain_follows(const GPtrArray *chain, const struct afs_entry *manifest);

/* Commits each generation in turn, and discards it once that is confirmed. */
int afs_chain_commit(GPtrArray *chain, struct afs_writer *writer, struct afs_reader *reader,
		     struct afs_error *err);
/* Removes the files, and empties chain. */
void afs_chain_discard(GPtrArray *chain);
