/* The tree as one ordered map: tables of changes, over a commit's delta, over its pages. */
#pragma once

#include "workspace/reader.h"
#include "workspace/table.h"

/* The files of one commit. */
struct afs_state {
	struct afs_ref root;    /* stored_size is 0 before the first checkpoint */
	struct afs_page *delta; /* may be NULL */
	struct afs_usage usage;
};

static inline bool afs_state_has_root(const struct afs_state *state)
{
	return state->root.stored_size > 0;
}

#define AFS_VIEW_TABLES_MAX 2

/* Borrows what it is given. For one thread; afs_view_release() ends it. */
struct afs_view {
	struct afs_reader *reader;
	const struct afs_state *state;
	const struct afs_table *tables[AFS_VIEW_TABLES_MAX]; /* newest first; NULL where unused */
	struct afs_call *call;
	/* Its user holds a lock. A page that is not on this host gives -EWOULDBLOCK; the user unlocks, calls
	 * afs_view_fetch_missed() and starts again. */
	bool locked;

	bool store_failed; /* a page could not be fetched, which says nothing about the page */
	bool missed;
	struct afs_ref missed_ref;
	struct afs_page *missed_parent;
	struct afs_lru *fetched; /* so that starting again always gets further */
	struct afs_page *leaf;   /* the last that was reached; the next key is often in it too */
};

void afs_view_release(struct afs_view *view);
#define AFS_AUTO_VIEW __attribute__((cleanup(afs_view_release))) struct afs_view

/* 1 and the value, good until the next call; 0 if key is absent; or an error. */
int afs_view_get(struct afs_view *view, struct afs_bytes key, struct afs_bytes *ret);
/* view->leaf, if key lies between its first and last keys; or NULL. */
struct afs_page *afs_view_leaf_around(const struct afs_view *view, struct afs_bytes key);
int afs_view_fetch_missed(struct afs_view *view);
/* The root, or a child of parent, checked against what parent says of it. */
int afs_view_page(struct afs_view *view, struct afs_page *parent, uint32_t index, struct afs_page **ret);
/* A page must end before the next key of any ancestor, and not only of its parent. Walks check that here. */
int afs_view_check_bound(struct afs_view *view, const struct afs_page *page, struct afs_bytes bound);

/* For a record that passed its checksum but makes no sense. Yields -EIO. */
void afs_view_report_malformed(struct afs_view *view, uint64_t ino);
#define afs_view_malformed(view, ino) (afs_view_report_malformed((view), (ino)), -EIO)
