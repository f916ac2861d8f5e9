#include "transfer/walk.h"

#define LINKS_MAX 40 /* in one path, as in Linux */

int afs_path_result(int rc, const struct afs_call *call, const char *path, struct afs_error *err)
{
	if (rc >= 0)
		return rc;
	return afs_fail(err, -rc, "%s: %s", *path ? path : ".",
			call->err.code ? call->err.msg : g_strerror(-rc));
}

char *afs_path_join(const char *dir, const char *name)
{
	return *dir ? g_strconcat(dir, "/", name, NULL) : g_strdup(name);
}

struct resolution {
	struct afs_workspace *ws;
	struct afs_call call;
	GString *done, *rest;
	GArray *trail; /* a struct stat for the root, and one for each name in done */
	unsigned links;
};

static struct stat *reached(const struct resolution *r)
{
	return &g_array_index(r->trail, struct stat, r->trail->len - 1);
}

static int go_up(struct resolution *r)
{
	const char *slash = strrchr(r->done->str, '/');

	if (r->trail->len == 1)
		return afs_fail(&r->call.err, EXDEV, "it leads outside the workspace");
	g_array_set_size(r->trail, r->trail->len - 1);
	g_string_truncate(r->done, slash ? (size_t)(slash - r->done->str) : 0);
	return 0;
}

static int follow_link(struct resolution *r, uint64_t ino)
{
	g_autofree char *target = NULL;
	int rc = ++r->links > LINKS_MAX ? -ELOOP : afs_readlink(r->ws, &r->call, ino, &target);

	if (rc < 0)
		return rc;
	if (*target == '/')
		return afs_fail(&r->call.err, EXDEV, "it leads outside the workspace, to %s", target);
	g_string_prepend(r->rest, target);
	return 0;
}

static int take_name(struct resolution *r, bool follow)
{
	size_t slashes = strspn(r->rest->str, "/"), length = strcspn(r->rest->str + slashes, "/");
	g_autofree char *name = g_strndup(r->rest->str + slashes, length);
	struct stat st;

	g_string_erase(r->rest, 0, (gssize)(slashes + length));
	if (!S_ISDIR(reached(r)->st_mode))
		return -ENOTDIR;
	if (!*name || g_str_equal(name, "."))
		return 0;
	if (g_str_equal(name, ".."))
		return go_up(r);

	int rc = afs_lookup(r->ws, &r->call, reached(r)->st_ino, name, &st);

	if (rc < 0)
		return rc;
	if (S_ISLNK(st.st_mode) && (follow || r->rest->len))
		return follow_link(r, st.st_ino);
	g_array_append_val(r->trail, st);
	g_string_append_printf(r->done, "%s%s", r->done->len ? "/" : "", name);
	return r->done->len > AFS_PATH_MAX ? -ENAMETOOLONG : 0;
}

int afs_resolve(struct afs_workspace *ws, const char *path, bool follow, struct stat *ret, char **ret_path,
		struct afs_error *err)
{
	g_autoptr(GString) done = g_string_new(NULL);
	g_autoptr(GString) rest = g_string_new(path);
	g_autoptr(GArray) trail = g_array_new(FALSE, TRUE, sizeof(struct stat));
	struct resolution r = { .ws = ws, .call.may_wait = true, .done = done, .rest = rest, .trail = trail };

	g_array_set_size(trail, 1);

	int rc = afs_getattr(ws, &r.call, AFS_ROOT_INO, reached(&r));

	while (rc == 0 && rest->len)
		rc = take_name(&r, follow);
	if (afs_path_result(rc, &r.call, path, err) < 0)
		return afs_error_result(err);
	*ret = *reached(&r);
	if (ret_path)
		*ret_path = g_strdup(done->str);
	return 0;
}

struct child {
	struct stat st;
	unsigned depth;
	size_t parent_length; /* of the directory's path */
	char name[];
};

struct walk {
	struct afs_workspace *ws;
	GPtrArray *pending; /* of struct child; the last is next */
	GHashTable *entered;
	GString *path;
	/* Of the directory that is being listed: */
	unsigned depth;
	uint64_t cookie;
};

static bool add_child(void *arg, const char *name, const struct stat *st, uint64_t next_cookie)
{
	struct walk *walk = arg;
	size_t size = strlen(name) + 1;

	walk->cookie = next_cookie;
	if (g_str_equal(name, ".") || g_str_equal(name, ".."))
		return true;

	struct child *child = g_malloc(sizeof(*child) + size);

	*child = (struct child){ *st, walk->depth, walk->path->len };
	memcpy(child->name, name, size);
	g_ptr_array_add(walk->pending, child);
	return true;
}

static int by_name_descending(const void *a, const void *b)
{
	return strcmp((*(struct child *const *)b)->name, (*(struct child *const *)a)->name);
}

static int enter(struct walk *walk, uint64_t dir, unsigned depth, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true };
	struct afs_readdir request = { .attributes = true, .visit = add_child, .arg = walk };
	guint first = walk->pending->len;

	if (!g_hash_table_add(walk->entered, g_memdup2(&dir, sizeof(dir))))
		return afs_fail(err, ELOOP, "%s: this directory has another name too", walk->path->str);
	walk->depth = depth;
	walk->cookie = 0;
	do {
		request.cookie = walk->cookie;
		if (afs_path_result(afs_readdir(walk->ws, &call, dir, &request), &call, walk->path->str,
				    err) < 0)
			return afs_error_result(err);
	} while (walk->cookie != request.cookie);
	if (walk->pending->len > first)
		qsort(walk->pending->pdata + first, walk->pending->len - first, sizeof(void *),
		      by_name_descending);
	return 0;
}

int afs_walk(struct afs_workspace *ws, uint64_t dir, const char *path, afs_walk_visitor *visit, void *arg,
	     struct afs_error *err)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) entered = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	g_autoptr(GString) here = g_string_new(path);
	struct walk walk = { .ws = ws, .pending = pending, .entered = entered, .path = here };
	int rc = enter(&walk, dir, 0, err);

	while (rc >= 0 && pending->len) {
		g_autofree struct child *child = g_ptr_array_steal_index(pending, pending->len - 1);

		g_string_truncate(here, child->parent_length);
		if (here->len)
			g_string_append_c(here, '/');
		g_string_append(here, child->name);
		if (here->len > AFS_PATH_MAX)
			return afs_fail(err, ENAMETOOLONG, "a path has over %d bytes: %.200s...",
					AFS_PATH_MAX, here->str);
		rc = visit(arg, &(struct afs_walk_entry){ here->str, child->name, child->depth, child->st },
			   err);
		if (rc == 0 && S_ISDIR(child->st.st_mode))
			rc = enter(&walk, child->st.st_ino, child->depth + 1, err);
	}
	return MIN(rc, 0);
}

int afs_file_stream_find_data(struct afs_file_stream *stream, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true };
	uint64_t size = (uint64_t)stream->st.st_size, start = 0, end = 0;

	if (stream->offset >= size)
		return 0;

	int rc = afs_seek(stream->ws, &call, stream->st.st_ino, stream->offset, SEEK_DATA, &start);

	if (rc == 0)
		rc = afs_seek(stream->ws, &call, stream->st.st_ino, start, SEEK_HOLE, &end);
	if (rc == -ENXIO || (rc == 0 && start >= size))
		return 0;
	if (rc < 0)
		return afs_path_result(rc, &call, stream->path, err);
	stream->offset = start;
	stream->data_end = CLAMP(end, start + 1, size);
	return 1;
}

ssize_t afs_file_stream_read_data(struct afs_file_stream *stream, void *buffer, size_t size,
				  struct afs_error *err)
{
	int rc = stream->offset < stream->data_end ? 1 : afs_file_stream_find_data(stream, err);

	return rc <= 0 ? rc
		       : afs_file_stream_read(stream, buffer, MIN(size, stream->data_end - stream->offset),
					      err);
}

ssize_t afs_file_stream_read(void *arg, void *buffer, size_t size, struct afs_error *err)
{
	struct afs_file_stream *stream = arg;
	struct afs_call call = { .may_wait = true };
	size_t wanted = MIN(size, (uint64_t)stream->st.st_size - stream->offset), got = 0;
	int rc = wanted ? afs_read(stream->ws, &call, stream->st.st_ino, stream->offset, buffer, wanted, &got)
			: 0;

	if (rc < 0)
		return afs_path_result(rc, &call, stream->path, err);
	if (got < wanted)
		return afs_fail(err, ESTALE, "%s: it shrank while it was read", stream->path);
	stream->offset += got;
	return (ssize_t)got;
}
