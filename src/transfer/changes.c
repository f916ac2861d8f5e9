#include "transfer/changes.h"

#include "base/parallel.h"
#include "transfer/candidates.h"
#include "transfer/risks.h"
#include "transfer/trail.h"
#include "transfer/walk.h"
#include "workspace/commits.h"
#include "workspace/tree.h"

#define CHUNK_BYTES AFS_MIB

struct examination {
	const struct afs_changes_request *request;
	GArray *list;
};

static struct afs_change *change_at(const GArray *list, size_t index)
{
	return &g_array_index(list, struct afs_change, index);
}

static void change_clear(void *arg)
{
	struct afs_change *change = arg;

	g_free(change->old.path);
	g_free(change->old.target);
	g_free(change->new.path);
	g_free(change->new.target);
	*change = (struct afs_change){ 0 };
}

static void omission_clear(void *omission)
{
	g_free(((struct afs_omission *)omission)->path);
}

void afs_changes_free(struct afs_changes *changes)
{
	if (!changes)
		return;
	g_array_unref(changes->list);
	g_array_unref(changes->omitted);
	g_free(changes);
}

static int describe(struct afs_workspace *ws, struct afs_file_state *version, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW view = afs_workspace_view(ws, &call);
	struct afs_inode inode;

	if (!version->path)
		return 0;

	int rc = afs_tree_inode(&view, version->ino, &inode);

	if (rc == 0 && !S_ISREG(inode.mode))
		rc = afs_tree_target(&view, version->ino, &version->target);
	if (rc < 0)
		return afs_fail_view(rc, &call, err);
	version->mode = version->target ? S_IFLNK : S_IFREG | (inode.mode & S_IXUSR ? 0755 : 0644);
	version->size = version->target ? strlen(version->target) : inode.size;
	version->stamp = inode.stamp;
	return 0;
}

/* The next offset at which version has data, or its size. */
static int next_data(struct afs_workspace *ws, const struct afs_file_state *version, uint64_t offset,
		     uint64_t *ret, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true };
	int rc = afs_seek(ws, &call, version->ino, offset, SEEK_DATA, ret);

	if (rc != -ENXIO)
		return afs_path_result(rc, &call, version->path, err);
	*ret = version->size;
	return 0;
}

static int read_chunk(struct afs_workspace *ws, struct afs_call call, const struct afs_file_state *version,
		      uint64_t offset, void *buffer, size_t size, struct afs_error *err)
{
	return afs_path_result(afs_read(ws, &call, version->ino, offset, buffer, size, &size), &call,
			       version->path, err);
}

/* 1 if two files of one size have the same bytes. Holes that both have are not read. */
static int same_bytes(const struct examination *examination, const struct afs_change *change,
		      struct afs_error *err)
{
	const struct afs_changes_request *request = examination->request;
	struct afs_call call = afs_changes_read_call(examination->list);
	uint64_t end = change->old.size;
	g_autofree char *old = g_malloc(MIN(end, CHUNK_BYTES)), *new = g_malloc(MIN(end, CHUNK_BYTES));

	for (uint64_t offset = 0; offset < end; offset += CHUNK_BYTES) {
		uint64_t in_old = 0, in_new = 0;

		if (next_data(request->before, &change->old, offset, &in_old, err) < 0 ||
		    next_data(request->after, &change->new, offset, &in_new, err) < 0)
			return afs_error_result(err);
		offset = MIN(in_old, in_new);

		size_t size = MIN(end - offset, CHUNK_BYTES);

		if (read_chunk(request->before, call, &change->old, offset, old, size, err) < 0 ||
		    read_chunk(request->after, call, &change->new, offset, new, size, err) < 0)
			return afs_error_result(err);
		if (memcmp(old, new, size) != 0)
			return 0;
	}
	return 1;
}

static int describe_change(void *arg, size_t index, struct afs_error *err)
{
	const struct examination *examination = arg;
	struct afs_change *change = change_at(examination->list, index / 2);

	return index % 2 ? describe(examination->request->after, &change->new, err)
			 : describe(examination->request->before, &change->old, err);
}

static bool is_surely_same(const struct afs_file_state *old, const struct afs_file_state *new)
{
	if (old->target || new->target)
		return g_strcmp0(old->target, new->target) == 0;
	return old->size == new->size && (old->stamp == new->stamp || !old->size);
}

/* Clears a candidate that turns out not to differ. */
static int classify(void *arg, size_t index, struct afs_error *err)
{
	const struct examination *examination = arg;
	struct afs_change *change = change_at(examination->list, index);
	const struct afs_file_state *old = &change->old, *new = &change->new;

	if (!old->path || !new->path) {
		change->kind = new->path ? AFS_CHANGE_ADDED : AFS_CHANGE_DELETED;
		return 0;
	}
	if (S_ISLNK(old->mode) != S_ISLNK(new->mode)) {
		change->kind = AFS_CHANGE_RETYPED;
		return 0;
	}

	int same = is_surely_same(old, new);

	if (!same && !old->target && old->size == new->size)
		same = same_bytes(examination, change, err);
	if (same < 0)
		return same;
	change->kind = g_str_equal(old->path, new->path) ? AFS_CHANGE_MODIFIED : AFS_CHANGE_RENAMED;
	change->same_content = same;
	if (same && change->kind == AFS_CHANGE_MODIFIED && old->mode == new->mode)
		change_clear(change);
	return 0;
}

static int compare_changes(const void *a, const void *b)
{
	const char *left = afs_change_path(a), *right = afs_change_path(b);

	return left && right ? strcmp(left, right) : !left - !right;
}

/* Drops those that were cleared, and sorts the rest. */
static void tidy(GArray *list)
{
	guint count = list->len;

	g_array_sort(list, compare_changes);
	while (count > 0 && !afs_change_path(change_at(list, count - 1)))
		count--;
	g_array_set_size(list, count);
}

static void join_renames(GArray *list, bool one_session)
{
	g_autoptr(GHashTable) deleted = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < list->len; i++)
		if (!change_at(list, i)->new.path)
			g_hash_table_insert(deleted, GSIZE_TO_POINTER(change_at(list, i)->old.ino),
					    change_at(list, i));
	for (guint i = 0; i < list->len; i++) {
		struct afs_change *added = change_at(list, i);
		struct afs_change *source = g_hash_table_lookup(deleted, GSIZE_TO_POINTER(added->new.ino));

		if (added->old.path || !source || S_ISLNK(source->old.mode) != S_ISLNK(added->new.mode) ||
		    !(one_session || is_surely_same(&source->old, &added->new)))
			continue;
		g_hash_table_remove(deleted, GSIZE_TO_POINTER(added->new.ino));
		added->old = source->old;
		*source = (struct afs_change){ 0 };
	}
}

static int compare_omissions(const void *a, const void *b)
{
	return strcmp(((const struct afs_omission *)a)->path, ((const struct afs_omission *)b)->path);
}

int afs_changes_list_touched(const struct afs_changes_request *request, struct afs_changes **ret,
			     struct afs_error *err)
{
	AFS_AUTO(afs_changes) *changes = g_new(struct afs_changes, 1);
	GArray *list = changes->list = g_array_new(FALSE, FALSE, sizeof(struct afs_change));

	changes->omitted = g_array_new(FALSE, FALSE, sizeof(struct afs_omission));
	g_array_set_clear_func(list, change_clear);
	g_array_set_clear_func(changes->omitted, omission_clear);
	if (afs_candidates_find(request, changes, err) < 0)
		return afs_error_result(err);
	g_array_sort(changes->omitted, compare_omissions);
	tidy(list);
	*ret = g_steal_pointer(&changes);
	return 0;
}

int afs_changes_find(const struct afs_changes_request *request, struct afs_changes **ret,
		     struct afs_error *err)
{
	AFS_AUTO(afs_changes) *changes = NULL;

	if (afs_changes_list_touched(request, &changes, err) < 0)
		return afs_error_result(err);

	GArray *list = changes->list;
	struct examination examination = { request, list };

	if (afs_parallel((size_t)list->len * 2, AFS_DIFF_WIDTH, describe_change, &examination, err) < 0)
		return afs_error_result(err);
	join_renames(list, request->one_session);
	tidy(list);
	if (afs_parallel(list->len, AFS_DIFF_WIDTH, classify, &examination, err) < 0)
		return afs_error_result(err);
	tidy(list);
	for (guint i = 0; i < list->len; i++)
		change_at(list, i)->risks |= afs_risks_of(change_at(list, i));
	*ret = g_steal_pointer(&changes);
	return 0;
}
