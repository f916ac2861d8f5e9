/* Typed reads of a view. Errors are the view's; a malformed record is -EIO. */
#pragma once

#include "workspace/cursor.h"

/* -ESTALE, with no message: there is no such inode. */
int afs_tree_inode(struct afs_view *view, uint64_t ino, struct afs_inode *ret);
/* 1, or 0 if dir has no such name. */
int afs_tree_link(struct afs_view *view, uint64_t dir, const char *name, struct afs_link *ret);
/* The first directory that names ino; 0 for the root and for an inode with no name. */
int afs_tree_parent(struct afs_view *view, uint64_t ino, uint64_t *ret);
/* The next of an inode's names, from a cursor over its AFS_KEY_PARENT records. As afs_cursor_next(). */
int afs_tree_next_name(struct afs_cursor *parents, struct afs_link *ret);
/* The caller frees *ret. */
int afs_tree_target(struct afs_view *view, uint64_t ino, char **ret);
/* One path of ino, from "/". The caller frees *ret. -ENOENT, with no message: it has no name. */
int afs_tree_path(struct afs_view *view, uint64_t ino, char **ret);

/* A directory's links, newest first, from those older than cookie (0 for all). Newest first means that
 * a program which adds files while it lists them still reaches the end. */
void afs_tree_list(struct afs_cursor *cursor, struct afs_view *view, uint64_t dir, uint64_t cookie);
/* As afs_cursor_next(). */
int afs_tree_next_link(struct afs_cursor *cursor, struct afs_link *ret);

/* A file's committed extents, from the first that ends after offset. */
void afs_tree_extents(struct afs_cursor *cursor, struct afs_view *view, uint64_t ino, uint64_t offset);
int afs_tree_next_extent(struct afs_cursor *cursor, struct afs_extent *ret);
/* 1 with the extent that holds the byte at offset, if that is in a table or the delta. Needs no page. */
int afs_tree_recent_extent(struct afs_view *view, uint64_t ino, uint64_t offset, struct afs_extent *ret);

/* The part of extent within [start, end), which must overlap it. */
void afs_extent_clip(struct afs_extent *extent, uint64_t start, uint64_t end);
