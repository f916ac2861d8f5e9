/* Walks all that commits can reach: their pages, and the frames that their extents name.
 * An extent that a commit's delta hides still counts, since its page names it. So the result depends on
 * each page alone, and a page that several commits share is visited once. */
#pragma once

#include "workspace/view.h"

#define AFS_REACH_SKIP 1

/* The callbacks run on several threads at once. A negative result ends the walk with the error in err. */
struct afs_reach_visitor {
	/* Before the page is read. AFS_REACH_SKIP leaves out the page and all beneath it. */
	int (*page)(void *arg, const struct afs_ref *ref, struct afs_error *err);
	/* Many extents may name one frame. */
	int (*frame)(void *arg, const struct afs_ref *ref, struct afs_error *err);
	/* err says why a page or an extent cannot be read; 0 goes on without it. NULL ends the walk at any
	 * fault, which is what whoever deletes the rest must ask for. */
	int (*fault)(void *arg, struct afs_error *err);
	void *arg;
};

struct afs_reach;

/* Borrows reader. Its memory grows by a few words a page. */
struct afs_reach *afs_reach_new(struct afs_reader *reader, const struct afs_reach_visitor *visitor);
void afs_reach_free(struct afs_reach *reach);
AFS_DEFINE_AUTO(afs_reach, afs_reach_free)

/* Visits what no other call has begun to. Calls may overlap; the walk is whole once all have succeeded, and
 * after a failure every later call fails too. afs_ref_key() gives a reference's object. The commit's own log
 * entry is the caller's to add. */
int afs_reach_walk(struct afs_reach *reach, const struct afs_state *state, struct afs_error *err);
