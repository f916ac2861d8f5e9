/* Walks a view in key order. The view's tables must not change meanwhile. */
#pragma once

#include "workspace/view.h"

struct afs_cursor {
	struct afs_record record; /* good until the next step */

	struct afs_view *view;
	bool changes_only, started, in_pages, on_record;
	struct afs_key from;
	size_t prefix_size;
	GTreeNode *nodes[AFS_VIEW_TABLES_MAX];
	uint32_t delta_index;
	unsigned depth; /* 0 once the pages have run out */
	struct {
		struct afs_page *page;
		uint32_t index;
	} path[AFS_TREE_LEVELS_MAX];
};

/* Over the records from `from` on whose keys share its first prefix_size bytes. */
void afs_cursor_init(struct afs_cursor *cursor, struct afs_view *view, struct afs_bytes from,
		     size_t prefix_size);
/* Over one inode's records of one kind. */
void afs_cursor_init_kind(struct afs_cursor *cursor, struct afs_view *view, uint64_t ino,
			  enum afs_key_kind kind);
/* Over all that differs from the pages, deletions included. Its steps cannot fail. */
void afs_cursor_init_changes(struct afs_cursor *cursor, struct afs_view *view);
void afs_cursor_release(struct afs_cursor *cursor);
#define AFS_AUTO_CURSOR __attribute__((cleanup(afs_cursor_release))) struct afs_cursor

/* 1 with the next record, 0 at the end, or an error of the view's. */
int afs_cursor_next(struct afs_cursor *cursor);
/* After an error: goes on past the page that could not be read, and says whose records it may have held. */
void afs_cursor_skip_page(struct afs_cursor *cursor, uint64_t *ret_first_ino, uint64_t *ret_last_ino);
