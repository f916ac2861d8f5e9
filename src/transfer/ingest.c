#include "transfer/ingest.h"

#include "transfer/walk.h"

/* A file that comes in one piece of up to this size is made in one operation. */
#define SMALL_FILE_BYTES AFS_MIB
#define IMPLIED_DIRECTORY_MODE 0755

struct level {
	uint64_t ino;
	size_t path_length;
	bool restore_mtime; /* on leaving it, since each new name in it changes that */
	struct timespec mtime;
};

struct afs_ingest {
	struct afs_workspace *ws;
	struct afs_call *call;
	const struct afs_observer *observer;
	struct stat root;
	uint64_t first_ino; /* numbers only grow, so those from here on are newer than the ingest */
	struct afs_ingest_counts counts;

	/* The directories from the root to the last item, and the path of the deepest. */
	struct level levels[AFS_INGEST_DEPTH_MAX + 1];
	unsigned depth;
	GString *directory;

	/* The item that has begun. Its strings are our own. */
	struct afs_item item;
	GByteArray *small;
	uint64_t unnamed; /* a larger file, which we hold until it has its name */
};

int afs_item_path_clean(const char *path, char **ret, struct afs_error *err)
{
	g_autoptr(GString) clean = g_string_sized_new(strlen(path));
	unsigned depth = 0;

	if (*path == '/')
		return afs_fail(err, EBADMSG, "%.200s: an absolute path is not allowed", path);
	for (const char *part = path, *end; *part; part = end + (*end == '/')) {
		end = strchrnul(part, '/');

		gssize length = end - part;

		if (length == 0 || (length == 1 && *part == '.'))
			continue;
		if (length == 2 && part[0] == '.' && part[1] == '.')
			return afs_fail(err, EBADMSG, "%.200s: a path with '..' is not allowed", path);
		if (depth++)
			g_string_append_c(clean, '/');
		g_string_append_len(clean, part, length);
		if (length > NAME_MAX || depth > AFS_INGEST_DEPTH_MAX || clean->len > AFS_PATH_MAX)
			return afs_fail(
				err, ENAMETOOLONG,
				"%.200s: a path is limited to %d bytes and %d names, and a name to %d bytes",
				path, AFS_PATH_MAX, AFS_INGEST_DEPTH_MAX, NAME_MAX);
	}
	*ret = g_string_free(g_steal_pointer(&clean), FALSE);
	return 0;
}

struct afs_ingest *afs_ingest_new(struct afs_workspace *ws, struct afs_call *call,
				  const struct afs_observer *observer)
{
	struct afs_ingest *ingest = g_new0(struct afs_ingest, 1);

	ingest->ws = ws;
	ingest->call = call;
	ingest->observer = observer;
	ingest->first_ino = AFS_INO_LIMIT;
	ingest->levels[0].ino = AFS_ROOT_INO;
	ingest->directory = g_string_new(NULL);
	ingest->small = g_byte_array_new();
	return ingest;
}

static void drop_item(struct afs_ingest *ingest)
{
	if (ingest->unnamed)
		afs_forget(ingest->ws, ingest->unnamed, 1);
	ingest->unnamed = 0;
	g_free((char *)ingest->item.path);
	g_free((char *)ingest->item.target);
	ingest->item = (struct afs_item){ 0 };
	g_byte_array_set_size(ingest->small, 0);
}

void afs_ingest_free(struct afs_ingest *ingest)
{
	if (!ingest)
		return;
	drop_item(ingest);
	g_string_free(ingest->directory, TRUE);
	g_byte_array_unref(ingest->small);
	g_free(ingest);
}

struct afs_ingest_counts afs_ingest_counts(const struct afs_ingest *ingest)
{
	return ingest->counts;
}

uint64_t afs_ingest_total(const struct afs_ingest *ingest)
{
	uint64_t total = 0;

	for (size_t kind = 0; kind < AFS_ITEM_KINDS; kind++)
		total += ingest->counts.items[kind];
	return total;
}

/* Gives a failure its message, if it has none, and the item's path. */
static int describe(struct afs_ingest *ingest, int rc)
{
	if (afs_call_described(rc, ingest->call) >= 0)
		return 0;
	return afs_wrap(&ingest->call->err, "%.200s", ingest->item.path ?: ingest->directory->str);
}

static bool is_new(const struct afs_ingest *ingest, const struct stat *st)
{
	return afs_handle_ino(st->st_ino) >= ingest->first_ino;
}

static struct level *here(struct afs_ingest *ingest)
{
	return &ingest->levels[ingest->depth];
}

static void announce_inode(const struct afs_ingest *ingest, uint64_t ino)
{
	if (ingest->observer)
		ingest->observer->inode_changed(ingest->observer->arg, ino);
}

static void note_named(struct afs_ingest *ingest, enum afs_item_kind kind, const char *name)
{
	ingest->counts.items[kind]++;
	if (ingest->observer)
		ingest->observer->name_changed(ingest->observer->arg, here(ingest)->ino, name);
	announce_inode(ingest, here(ingest)->ino);
}

static int create(struct afs_ingest *ingest, const char *name, struct afs_new_inode inode, struct stat *ret)
{
	inode.uid = ingest->root.st_uid;
	inode.gid = ingest->root.st_gid;
	ingest->call->hold = !name;

	int rc = afs_create(ingest->ws, ingest->call, here(ingest)->ino, name, &inode, ret);

	ingest->call->hold = false;
	if (rc == 0)
		ingest->first_ino = MIN(ingest->first_ino, afs_handle_ino(ret->st_ino));
	return rc;
}

static int leave(struct afs_ingest *ingest)
{
	struct level left = ingest->levels[ingest->depth--];
	struct stat st = { .st_mtim = left.mtime };

	g_string_truncate(ingest->directory, here(ingest)->path_length);
	if (!left.restore_mtime)
		return 0;

	int rc = afs_setattr(ingest->ws, ingest->call, left.ino, AFS_SET_MTIME, &st, &st);

	announce_inode(ingest, left.ino);
	/* Someone has removed it meanwhile. */
	return rc == -ESTALE && !ingest->call->err.code ? 0 : rc;
}

static void enter(struct afs_ingest *ingest, const char *name, const struct stat *st, bool restore_mtime)
{
	if (ingest->depth++)
		g_string_append_c(ingest->directory, '/');
	g_string_append(ingest->directory, name);
	*here(ingest) = (struct level){ st->st_ino, ingest->directory->len, restore_mtime, st->st_mtim };
}

static int enter_parent(struct afs_ingest *ingest, const char *name)
{
	struct stat st;
	int rc = afs_lookup(ingest->ws, ingest->call, here(ingest)->ino, name, &st);

	if (rc == -ENOENT) {
		rc = create(ingest, name, (struct afs_new_inode){ .mode = S_IFDIR | IMPLIED_DIRECTORY_MODE },
			    &st);
		if (rc == 0)
			note_named(ingest, AFS_ITEM_DIRECTORY, name);
	}
	if (rc < 0)
		return rc;
	if (!S_ISDIR(st.st_mode))
		return afs_fail(&ingest->call->err, ENOTDIR, "%s is %s", name,
				S_ISLNK(st.st_mode) ? "a symbolic link, and nothing is written through one"
						    : "not a directory");
	enter(ingest, name, &st, is_new(ingest, &st));
	return 0;
}

/* The part of path below the current directory, or NULL if it is elsewhere. */
static const char *below(const struct afs_ingest *ingest, const char *path)
{
	size_t length = ingest->directory->len;

	if (!length)
		return path;
	return strncmp(path, ingest->directory->str, length) == 0 && path[length] == '/' ? path + length + 1
											 : NULL;
}

static int go_to_parent(struct afs_ingest *ingest, const char *path)
{
	int rc = 0;

	while (rc == 0 && !below(ingest, path))
		rc = leave(ingest);
	for (const char *rest; rc == 0 && (rest = below(ingest, path)) && strchr(rest, '/');) {
		g_autofree char *name = g_strndup(rest, strcspn(rest, "/"));

		rc = enter_parent(ingest, name);
	}
	return rc;
}

static int check_item(const struct afs_item *item, struct afs_error *err)
{
	if (!*item->path)
		return afs_fail(err, EISDIR, "an entry has no name");
	if (item->size > AFS_INGEST_SIZE_MAX)
		return afs_fail(err, EFBIG, "a file is limited to 16 TiB");
	if (item->mtime.tv_nsec < 0 || item->mtime.tv_nsec >= 1000000000)
		return afs_fail(err, EBADMSG, "its time is malformed");
	if (item->kind == AFS_ITEM_SYMLINK && !*item->target)
		return afs_fail(err, EBADMSG, "the link has no target");
	return 0;
}

int afs_ingest_begin(struct afs_ingest *ingest, const struct afs_item *item)
{
	struct afs_call *call = ingest->call;
	char *path = NULL;

	drop_item(ingest);
	call->err.code = 0;
	if (afs_item_path_clean(item->path, &path, &call->err) < 0)
		return afs_error_result(&call->err);
	ingest->item = *item;
	ingest->item.path = path;
	ingest->item.target = g_strdup(item->target ?: "");
	ingest->item.size = item->kind == AFS_ITEM_FILE ? item->size : 0;

	int rc = check_item(&ingest->item, &call->err);

	if (rc == 0 && !ingest->root.st_ino)
		rc = afs_getattr(ingest->ws, call, AFS_ROOT_INO, &ingest->root);
	return describe(ingest, rc < 0 ? rc : go_to_parent(ingest, path));
}

static struct afs_new_inode inode_of_item(const struct afs_ingest *ingest)
{
	const struct afs_item *item = &ingest->item;
	struct afs_new_inode inode = { .mtime = &item->mtime, .target = item->target };

	if (item->kind == AFS_ITEM_DIRECTORY)
		inode.mode = S_IFDIR | (item->mode & ALLPERMS);
	else if (item->kind == AFS_ITEM_SYMLINK)
		inode.mode = S_IFLNK | ACCESSPERMS;
	else
		inode.mode = S_IFREG | (item->mode & (ACCESSPERMS | S_ISVTX));
	inode.data = afs_bytes_at(ingest->small->data, ingest->small->len);
	return inode;
}

static int ensure_unnamed(struct afs_ingest *ingest)
{
	struct stat st = { .st_ino = ingest->unnamed };
	int rc = ingest->unnamed ? 0 : create(ingest, NULL, inode_of_item(ingest), &st);

	if (rc == 0)
		ingest->unnamed = st.st_ino;
	return rc;
}

int afs_ingest_write(struct afs_ingest *ingest, uint64_t offset, struct afs_bytes data)
{
	uint64_t size = ingest->item.size;

	if (offset > size || data.size > size - offset)
		return describe(ingest,
				afs_fail(&ingest->call->err, EBADMSG, "it has more data than its size says"));
	if (!data.size)
		return 0;
	ingest->counts.bytes += data.size;
	if (!ingest->unnamed && offset == ingest->small->len && size <= SMALL_FILE_BYTES) {
		g_byte_array_append(ingest->small, data.data, (guint)data.size);
		return 0;
	}

	int rc = ensure_unnamed(ingest);

	for (size_t done = 0; rc == 0 && done < data.size; done += AFS_WRITE_MAX)
		rc = afs_write(ingest->ws, ingest->call, ingest->unnamed, offset + done,
			       afs_bytes_at(data.data + done, MIN(data.size - done, AFS_WRITE_MAX)), 0);
	return describe(ingest, rc);
}

static int complete_unnamed(struct afs_ingest *ingest, struct stat *ret)
{
	const struct afs_item *item = &ingest->item;
	int rc = ensure_unnamed(ingest);

	if (rc < 0)
		return rc;
	return afs_setattr(ingest->ws, ingest->call, ingest->unnamed, AFS_SET_SIZE | AFS_SET_MTIME,
			   &(struct stat){ .st_size = (off_t)item->size, .st_mtim = item->mtime }, ret);
}

static int find_link_target(struct afs_ingest *ingest, struct stat *ret)
{
	struct afs_call *call = ingest->call;
	g_autofree char *path = NULL;

	if (afs_item_path_clean(ingest->item.target, &path, &call->err) < 0)
		return afs_wrap(&call->err, "hard link");

	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	int rc = 0;

	*ret = ingest->root;
	for (char **name = names; rc == 0 && *name; name++)
		rc = afs_lookup(ingest->ws, call, ret->st_ino, *name, ret);
	if (call->err.code || (rc == 0 && is_new(ingest, ret) && !S_ISDIR(ret->st_mode)))
		return rc;
	return afs_fail(&call->err, EBADMSG,
			"it is a hard link to %.200s, which is not a file that came before it", path);
}

/* Gives the name to the inode `existing`, or with 0 to a new one. */
static int take_name(struct afs_ingest *ingest, const char *name, uint64_t existing, bool replace,
		     struct stat *ret)
{
	struct afs_new_inode inode = inode_of_item(ingest);

	inode.replace = replace;
	if (!existing)
		return create(ingest, name, inode, ret);
	return (replace ? afs_link_over : afs_link)(ingest->ws, ingest->call, existing, here(ingest)->ino,
						    name, ret);
}

static int merge_directory(struct afs_ingest *ingest, const char *name, uint64_t ino, struct stat *ret)
{
	ingest->counts.items[AFS_ITEM_DIRECTORY] += afs_handle_ino(ino) < ingest->first_ino;

	int rc = afs_setattr(ingest->ws, ingest->call, ino, AFS_SET_MODE | AFS_SET_MTIME,
			     &(struct stat){ .st_mode = ingest->item.mode, .st_mtim = ingest->item.mtime },
			     ret);

	if (rc == 0)
		enter(ingest, name, ret, true);
	return rc;
}

static int check_replaceable(struct afs_ingest *ingest, const struct stat *old)
{
	struct afs_error *err = &ingest->call->err;

	if (ingest->item.exclusive)
		return -EEXIST;
	if (S_ISDIR(old->st_mode))
		return afs_fail(err, EISDIR, "a directory has that name, and is never replaced");
	return is_new(ingest, old) ? afs_fail(err, EEXIST, "it comes twice, or was written meanwhile") : 0;
}

static int place(struct afs_ingest *ingest, uint64_t existing, struct stat *ret)
{
	const char *name = below(ingest, ingest->item.path);
	enum afs_item_kind kind = ingest->item.kind;
	struct stat old = { 0 };
	int rc = take_name(ingest, name, existing, false, ret);

	if (rc == -EEXIST) {
		rc = afs_lookup(ingest->ws, ingest->call, here(ingest)->ino, name, &old);
		if (rc == 0 && S_ISDIR(old.st_mode) && kind == AFS_ITEM_DIRECTORY)
			return merge_directory(ingest, name, old.st_ino, ret);
		/* How tar stores a file that it was given twice. */
		if (rc == 0 && old.st_ino == existing)
			return 0;
		if (rc == 0)
			rc = check_replaceable(ingest, &old);
		if (rc == 0)
			rc = take_name(ingest, name, existing, true, ret);
	}
	if (rc < 0)
		return rc;
	note_named(ingest, kind, name);
	if (old.st_ino)
		announce_inode(ingest, old.st_ino);
	if (kind == AFS_ITEM_HARD_LINK)
		announce_inode(ingest, existing);
	if (kind == AFS_ITEM_DIRECTORY)
		enter(ingest, name, ret, true);
	return 0;
}

int afs_ingest_end(struct afs_ingest *ingest, struct stat *ret)
{
	struct stat st = { 0 };
	int rc = 0;

	if (ingest->item.kind == AFS_ITEM_HARD_LINK)
		rc = find_link_target(ingest, &st);
	else if (ingest->unnamed || ingest->small->len != ingest->item.size)
		rc = complete_unnamed(ingest, &st);
	rc = describe(ingest, rc < 0 ? rc : place(ingest, st.st_ino, &st));
	drop_item(ingest);
	if (rc == 0 && ret)
		*ret = st;
	return rc;
}

int afs_ingest_finish(struct afs_ingest *ingest)
{
	int rc = 0;

	drop_item(ingest);
	ingest->call->err.code = 0;
	while (rc == 0 && ingest->depth)
		rc = leave(ingest);
	return describe(ingest, rc);
}
