#include "workspace/tree.h"

#include "workspace/files.h"

int afs_tree_inode(struct afs_view *view, uint64_t ino, struct afs_inode *ret)
{
	struct afs_bytes value;
	struct afs_key key;
	int rc = afs_view_get(view, afs_key(&key, ino, AFS_KEY_INODE), &value);

	if (rc <= 0)
		return rc < 0 ? rc : -ESTALE;
	return afs_inode_decode(ino, value, ret) ? 0 : afs_view_malformed(view, ino);
}

int afs_tree_link(struct afs_view *view, uint64_t dir, const char *name, struct afs_link *ret)
{
	struct afs_key key;
	struct afs_bytes value, wanted = afs_key_named(&key, dir, AFS_KEY_NAME, name);
	int rc = afs_view_get(view, wanted, &value);

	return rc <= 0 || afs_name_decode(wanted, value, ret) ? rc : afs_view_malformed(view, dir);
}

int afs_tree_parent(struct afs_view *view, uint64_t ino, uint64_t *ret)
{
	AFS_AUTO_CURSOR cursor;

	afs_cursor_init_kind(&cursor, view, ino, AFS_KEY_PARENT);

	int rc = afs_cursor_next(&cursor);

	if (rc < 0)
		return rc;
	*ret = rc ? afs_key_number(cursor.record.key, 0) : 0;
	return 0;
}

int afs_tree_next_name(struct afs_cursor *parents, struct afs_link *ret)
{
	int rc = afs_cursor_next(parents);

	if (rc <= 0)
		return rc;

	struct afs_key key;
	struct afs_bytes value, parent = parents->record.key;
	struct afs_bytes listing = afs_key_numbered(&key, afs_key_number(parent, 0), AFS_KEY_LISTING,
						    ~afs_key_number(parent, 1));

	rc = afs_view_get(parents->view, listing, &value);
	if (rc < 0 || (rc > 0 && afs_listing_decode(listing, value, ret) && ret->ino == afs_key_ino(parent)))
		return rc;
	return afs_view_malformed(parents->view, afs_key_ino(parent));
}

int afs_tree_target(struct afs_view *view, uint64_t ino, char **ret)
{
	struct afs_bytes value;
	struct afs_key key;
	int rc = afs_view_get(view, afs_key(&key, ino, AFS_KEY_TARGET), &value);

	if (rc < 0)
		return rc;
	if (!rc || !value.size || value.size >= PATH_MAX || memchr(value.data, 0, value.size))
		return afs_view_malformed(view, ino);
	*ret = g_strndup((const char *)value.data, value.size);
	return 0;
}

void afs_tree_list(struct afs_cursor *cursor, struct afs_view *view, uint64_t dir, uint64_t cookie)
{
	struct afs_key key;

	afs_cursor_init(cursor, view, afs_key_numbered(&key, dir, AFS_KEY_LISTING, ~(cookie - 1)),
			AFS_KEY_PREFIX_SIZE);
}

int afs_tree_next_link(struct afs_cursor *cursor, struct afs_link *ret)
{
	int rc = afs_cursor_next(cursor);

	if (rc <= 0 || afs_listing_decode(cursor->record.key, cursor->record.value, ret))
		return rc;
	return afs_view_malformed(cursor->view, afs_key_ino(cursor->record.key));
}

void afs_tree_extents(struct afs_cursor *cursor, struct afs_view *view, uint64_t ino, uint64_t offset)
{
	struct afs_key key;

	afs_cursor_init(cursor, view, afs_key_numbered(&key, ino, AFS_KEY_EXTENT, offset + 1),
			AFS_KEY_PREFIX_SIZE);
}

int afs_tree_next_extent(struct afs_cursor *cursor, struct afs_extent *ret)
{
	int rc = afs_cursor_next(cursor);

	if (rc <= 0 || afs_extent_decode(cursor->record.key, cursor->record.value, ret))
		return rc;
	return afs_view_malformed(cursor->view, afs_key_ino(cursor->record.key));
}

int afs_tree_recent_extent(struct afs_view *view, uint64_t ino, uint64_t offset, struct afs_extent *ret)
{
	AFS_AUTO_CURSOR cursor;

	afs_tree_extents(&cursor, view, ino, offset);
	cursor.in_pages = false;

	int rc = afs_tree_next_extent(&cursor, ret);

	return rc > 0 ? ret->start <= offset : rc;
}

void afs_extent_clip(struct afs_extent *extent, uint64_t start, uint64_t end)
{
	if (start > extent->start) {
		extent->skip += (uint32_t)(start - extent->start);
		extent->start = start;
	}
	extent->end = MIN(extent->end, end);
}

static int first_link(struct afs_view *view, uint64_t ino, struct afs_link *ret)
{
	AFS_AUTO_CURSOR parents;

	afs_cursor_init_kind(&parents, view, ino, AFS_KEY_PARENT);
	return afs_tree_next_name(&parents, ret);
}

int afs_tree_path(struct afs_view *view, uint64_t ino, char **ret)
{
	g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
	g_autoptr(GString) path = g_string_new(NULL);

	while (ino != AFS_ROOT_INO) {
		struct afs_link link;
		int rc = first_link(view, ino, &link);

		if (rc <= 0)
			return rc < 0 ? rc : -ENOENT;
		if (!g_hash_table_add(visited, GSIZE_TO_POINTER(ino)))
			return afs_view_malformed(view, ino);
		g_string_prepend_c(g_string_prepend(path, link.name), '/');
		ino = link.dir;
	}
	*ret = g_strdup(path->len ? path->str : "/");
	return 0;
}
