#include "transfer/trail.h"

#include "base/parallel.h"
#include "workspace/commits.h"
#include "workspace/compare.h"
#include "workspace/files.h"
#include "workspace/tree.h"

struct search {
	struct afs_workspace *before;
	uint64_t shared_inos; /* no later inode is in both commits */
	GArray *climbing;     /* the inodes whose names are being looked up */

	GMutex lock; /* for the rest */
	GHashTable *trail, *seen;
	GArray *next;
};

int afs_fail_view(int rc, const struct afs_call *call, struct afs_error *err)
{
	if (!call->err.code)
		return afs_fail(err, EIO, "the session's tree is malformed: %s", g_strerror(-rc));
	*err = call->err;
	return afs_error_result(err);
}

static void add_inode(struct search *search, uint64_t ino)
{
	if (ino != AFS_ROOT_INO && g_hash_table_add(search->seen, GSIZE_TO_POINTER(ino)))
		g_array_append_val(search->next, ino);
}

static void add_name(struct search *search, const struct afs_link *link)
{
	AFS_LOCKED(&search->lock);
	GHashTable *names = g_hash_table_lookup(search->trail, GSIZE_TO_POINTER(link->dir));

	if (!names) {
		names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		g_hash_table_insert(search->trail, GSIZE_TO_POINTER(link->dir), names);
	}
	g_hash_table_add(names, g_strdup(link->name));
	add_inode(search, link->dir);
}

static bool may_differ(uint64_t ino, struct afs_bytes before, struct afs_bytes after)
{
	struct afs_inode old, new;

	if (!afs_inode_decode(ino, before, &old) || !afs_inode_decode(ino, after, &new))
		return true;
	return S_ISREG(old.mode) && (old.mode != new.mode || old.stamp != new.stamp || old.size != new.size);
}

static int note_record(void *arg, struct afs_bytes key, const struct afs_bytes *before,
		       const struct afs_bytes *after)
{
	struct search *search = arg;
	enum afs_key_kind kind = afs_key_kind(key);
	uint64_t ino = afs_key_ino(key);
	struct afs_link link;

	if (ino >= search->shared_inos)
		return 0;
	if (kind == AFS_KEY_NAME) {
		if (!afs_name_decode(key, after ? *after : *before, &link))
			return -EBADMSG;
		add_name(search, &link);
	} else if (before && after &&
		   (kind == AFS_KEY_TARGET || (kind == AFS_KEY_INODE && may_differ(ino, *before, *after)))) {
		add_inode(search, ino);
	}
	return 0;
}

/* One commit's names are enough: where the other's differ, that is a changed name nearer the root. */
static int climb(void *arg, size_t index, struct afs_error *err)
{
	struct search *search = arg;
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW view = afs_workspace_view(search->before, &call);
	AFS_AUTO_CURSOR parents;
	struct afs_link link;
	int rc;

	afs_cursor_init_kind(&parents, &view, g_array_index(search->climbing, uint64_t, index),
			     AFS_KEY_PARENT);
	while ((rc = afs_tree_next_name(&parents, &link)) > 0)
		add_name(search, &link);
	return rc < 0 ? afs_fail_view(rc, &call, err) : 0;
}

int afs_trail_find(struct afs_workspace *before, struct afs_workspace *after, GHashTable **ret,
		   struct afs_error *err)
{
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW old = afs_workspace_view(before, &call);
	AFS_AUTO_VIEW new = afs_workspace_view(after, &call);
	g_autoptr(GHashTable) trail =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) next = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	struct search search = { .before = before,
				 .shared_inos = MIN(old.state->usage.next_ino, new.state->usage.next_ino),
				 .trail = trail,
				 .seen = seen,
				 .next = next };
	int rc = afs_compare(&old, &new, note_record, &search);

	if (rc < 0)
		return afs_fail_view(rc, &call, err);
	while (next->len) {
		g_autoptr(GArray) climbing = g_array_copy(next);

		search.climbing = climbing;
		g_array_set_size(next, 0);
		if (afs_parallel(climbing->len, AFS_DIFF_WIDTH, climb, &search, err) < 0)
			return afs_error_result(err);
	}
	*ret = g_steal_pointer(&trail);
	return 0;
}
