#include "store/local.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/home.h"
#include "base/io.h"
#include "base/system.h"

#define SCRATCH_LIFETIME_S 86400
/* How often a put makes its folder again after a remove has pruned it. */
#define MAX_FOLDER_RACES 100

static const char *last_segment(const char *key)
{
	const char *slash = strrchr(key, '/');

	return slash ? slash + 1 : key;
}

static int admit(const struct afs_store *store, const char *key, struct afs_error *err)
{
	if (afs_store_check_running(store, err) < 0 || afs_store_check_key(key, err) < 0)
		return afs_error_result(err);
	if (*key == '/' || !*last_segment(key) || strstr(key, "//"))
		return afs_fail(err, EINVAL, "a key in a local store may not have an empty segment");
	if (g_str_has_prefix(key, AFS_LOCAL_SCRATCH))
		return afs_fail(err, EINVAL, "keys under " AFS_LOCAL_SCRATCH " are reserved");
	return 0;
}

/* Never 0, in a way that the analyser can see. */
static int negated(int code)
{
	int result = -code;

	return result < 0 ? result : -EIO;
}

static int lookup_error(int code)
{
	return afs_local_is_absent(code) ? -ENOENT : negated(code);
}

static int stat_object(int folder_fd, const char *name, int flags, struct afs_object_info *ret)
{
	struct stat st;

	if (fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW | flags) < 0)
		return lookup_error(errno);
	if (!S_ISREG(st.st_mode))
		return -ENOENT;
	*ret = afs_local_describe(&st);
	return 0;
}

static int stat_open_object(int fd, struct afs_object_info *ret)
{
	return stat_object(fd, "", AT_EMPTY_PATH, ret);
}

static int read_range(int fd, const struct afs_get *get, const struct afs_object_info *info, GBytes **ret)
{
	if (get->if_match && !g_str_equal(get->if_match, info->etag))
		return -ESTALE;
	if (get->offset && get->offset >= info->size)
		return -ERANGE;

	size_t size = MIN(info->size - get->offset, get->length ? get->length : UINT64_MAX);
	g_autofree void *data = g_try_malloc(MAX(size, 1));
	if (!data)
		return -ENOMEM;

	/* Other programs write in place, so the file may change under the read. */
	struct afs_object_info after = { 0 };
	int rc = afs_pread_all(fd, data, size, get->offset);
	if (stat_open_object(fd, &after) == 0 && !g_str_equal(after.etag, info->etag))
		return -ESTALE;
	if (rc == 0)
		*ret = g_bytes_new_take(g_steal_pointer(&data), size);
	return rc;
}

static int read_object(const struct afs_local_store *local, const char *key, const struct afs_get *get,
		       GBytes **ret, struct afs_object_info *info)
{
	AFS_AUTO_FD int folder_fd = afs_local_open_parent(local, key, false);
	if (folder_fd < 0)
		return lookup_error(errno);

	AFS_AUTO_FD int fd = openat(folder_fd, last_segment(key),
				    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return lookup_error(errno);

	int rc = stat_open_object(fd, info);
	return rc < 0 ? rc : read_range(fd, get, info, ret);
}

static int local_get(struct afs_store *store, const char *key, const struct afs_get *get, GBytes **ret,
		     struct afs_object_info *ret_info, struct afs_error *err)
{
	const struct afs_local_store *local = (struct afs_local_store *)store;
	struct afs_object_info info = { 0 };

	if (admit(store, key, err) < 0)
		return afs_error_result(err);

	AFS_TIMED(store, AFS_VERB_GET);
	int rc = read_object(local, key, get, ret, &info);
	afs_store_count(store, (struct afs_store_stats){ .gets = 1,
							 .bytes_read = rc < 0 ? 0 : g_bytes_get_size(*ret) });
	if (rc < 0)
		return afs_local_fail(local, -rc, "read", key, err);
	if (ret_info)
		*ret_info = info;
	return 0;
}

static int local_head(struct afs_store *store, const char *key, struct afs_object_info *ret,
		      struct afs_error *err)
{
	const struct afs_local_store *local = (struct afs_local_store *)store;

	if (admit(store, key, err) < 0)
		return afs_error_result(err);
	afs_store_count(store, (struct afs_store_stats){ .heads = 1 });

	AFS_TIMED(store, AFS_VERB_HEAD);
	AFS_AUTO_FD int folder_fd = afs_local_open_parent(local, key, false);
	int rc = folder_fd < 0 ? lookup_error(errno) : stat_object(folder_fd, last_segment(key), 0, ret);
	return rc < 0 ? afs_local_fail(local, -rc, "look up", key, err) : 0;
}

/* Whoever replaces or removes a name locks its folder, which makes if_match atomic across processes. The lock
 * is never held across an fsync, and is polled because its holder may be stopped. */
static int lock_folder(const struct afs_store *store, int folder_fd)
{
	int64_t start_ms = afs_system.monotonic_ms();

	while (flock(folder_fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK || store->aborted)
			return negated(errno);
		if (afs_system.monotonic_ms() - start_ms > store->patience_ms)
			return -EAGAIN;
		afs_system.sleep_ms(1);
	}
	return 0;
}

/* A finished object that waits in the scratch folder. */
struct draft {
	int folder_fd;
	char *name;
	struct afs_object_info info;
};

static void draft_clear(struct draft *draft)
{
	if (draft->name)
		unlinkat(draft->folder_fd, draft->name, 0);
	g_free(draft->name);
	afs_closep(&draft->folder_fd);
}

/* Returns the draft's descriptor, or a negative errno. */
static int draft_create(const struct afs_local_store *local, struct draft *draft)
{
	draft->folder_fd = afs_local_open_parent(local, AFS_LOCAL_SCRATCH, true);
	if (draft->folder_fd < 0)
		return negated(errno);

	uint64_t nonce; /* not from GLib's generator, which a forked child would repeat */
	afs_system.random(&nonce, sizeof(nonce));
	draft->name = g_strdup_printf("%016" G_GINT64_MODIFIER "x", nonce);

	int fd = openat(draft->folder_fd, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return fd < 0 ? negated(errno) : fd;
}

static int draft_finish(struct draft *draft, int fd)
{
	/* Inode numbers are reused and the kernel's own stamps are coarse, so ETags would repeat. */
	struct timespec now = afs_system.wall_time();
	if (futimens(fd, (struct timespec[]){ now, now }) < 0 || fsync(fd) < 0)
		return negated(errno);
	return stat_open_object(fd, &draft->info);
}

static int replace_locked(const struct draft *draft, int folder_fd, const char *name, const char *if_match)
{
	if (if_match) {
		struct afs_object_info old = { 0 };
		int rc = stat_object(folder_fd, name, 0, &old);

		if (rc < 0 && rc != -ENOENT)
			return rc;
		if (rc < 0 || !g_str_equal(old.etag, if_match))
			return -ESTALE;
	}
	return renameat(draft->folder_fd, draft->name, folder_fd, name) < 0 ? negated(errno) : 0;
}

static int place(const struct afs_store *store, const struct draft *draft, int folder_fd, const char *name,
		 const struct afs_put *put)
{
	struct afs_object_info old;

	if (put->create_only) {
		if (linkat(draft->folder_fd, draft->name, folder_fd, name, 0) == 0)
			return 0;
		if (errno != EEXIST)
			return negated(errno);

		/* EEXIST promises an object to read back. */
		bool is_object = stat_object(folder_fd, name, 0, &old) == 0;
		return is_object || faccessat(folder_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 ? -EEXIST
											      : -EISDIR;
	}

	int rc = lock_folder(store, folder_fd);
	if (rc == 0)
		rc = replace_locked(draft, folder_fd, name, put->if_match);
	flock(folder_fd, LOCK_UN);
	return rc;
}

static int publish(const struct afs_local_store *local, const struct draft *draft, const char *key,
		   const struct afs_put *put)
{
	AFS_AUTO_FD int folder_fd = afs_local_open_parent(local, key, !put->if_match);
	if (folder_fd < 0)
		return put->if_match && afs_local_is_absent(errno) ? -ESTALE : negated(errno);

	const char *name = last_segment(key);
	int rc = place(&local->store, draft, folder_fd, name, put);
	if (rc == -EISDIR && unlinkat(folder_fd, name, AT_REMOVEDIR) == 0)
		rc = place(&local->store, draft, folder_fd, name, put);
	return rc == 0 && fsync(folder_fd) < 0 ? negated(errno) : rc;
}

/* rc says how writing the draft to fd went. */
static int conclude(const struct afs_local_store *local, int rc, struct draft *draft, int fd, const char *key,
		    const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err)
{
	if (rc == 0)
		rc = draft_finish(draft, fd);
	if (rc == 0) {
		int races = 0;

		do
			rc = publish(local, draft, key, put);
		while (rc == -ENOENT && ++races < MAX_FOLDER_RACES);
	}
	if (rc < 0)
		return afs_local_fail(local, rc == -ENOENT ? EIO : -rc, "write", key, err);
	if (ret_info)
		*ret_info = draft->info;
	return 0;
}

static int local_put(struct afs_store *store, const char *key, struct afs_bytes body,
		     const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err)
{
	const struct afs_local_store *local = (struct afs_local_store *)store;
	__attribute__((cleanup(draft_clear))) struct draft draft = { .folder_fd = -1 };

	if (admit(store, key, err) < 0)
		return afs_error_result(err);
	afs_store_count(store, (struct afs_store_stats){ .puts = 1, .bytes_written = body.size });

	AFS_TIMED(store, AFS_VERB_PUT);
	AFS_AUTO_FD int fd = draft_create(local, &draft);
	return conclude(local, fd < 0 ? fd : afs_pwrite_all(fd, body, 0), &draft, fd, key, put, ret_info,
			err);
}

static int local_upload(struct afs_store *store, const char *key, const struct afs_source *source,
			const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err)
{
	const struct afs_local_store *local = (struct afs_local_store *)store;
	__attribute__((cleanup(draft_clear))) struct draft draft = { .folder_fd = -1 };

	if (admit(store, key, err) < 0)
		return afs_error_result(err);

	AFS_TIMED(store, AFS_VERB_PUT);
	g_autofree void *piece = g_malloc(AFS_MIB);
	AFS_AUTO_FD int fd = draft_create(local, &draft);
	uint64_t written = 0;
	int rc = MIN(fd, 0);

	for (ssize_t size = 1; rc == 0 && size > 0; written += (uint64_t)size) {
		size = afs_source_fill(source, piece, AFS_MIB, err);
		if (size < 0 || afs_store_check_running(store, err) < 0)
			return afs_error_result(err);
		rc = afs_pwrite_all(fd, afs_bytes_at(piece, (size_t)size), written);
	}
	afs_store_count(store, (struct afs_store_stats){ .puts = 1, .bytes_written = written });
	return conclude(local, rc, &draft, fd, key, put, ret_info, err);
}

/* Removes the folders above key for as long as they are empty. One that stays is never listed. */
static void prune(const struct afs_local_store *local, const char *key)
{
	g_autofree char *path = g_strdup(key);

	for (char *slash; (slash = strrchr(path, '/'));) {
		*slash = '\0';

		AFS_AUTO_FD int fd = afs_local_open_parent(local, path, false);
		if (fd < 0 || unlinkat(fd, last_segment(path), AT_REMOVEDIR) < 0)
			break;
	}
}

static int unlink_object(const struct afs_store *store, int folder_fd, const char *name)
{
	struct afs_object_info info;
	int rc = lock_folder(store, folder_fd);

	if (rc == 0)
		rc = stat_object(folder_fd, name, 0, &info);
	if (rc == 0 && unlinkat(folder_fd, name, 0) < 0)
		rc = negated(errno);
	flock(folder_fd, LOCK_UN);
	return rc == -ENOENT ? 0 : rc;
}

/* The keys share a folder, so one fsync serves them all. */
static int remove_siblings(const struct afs_local_store *local, const char *const *keys, size_t count,
			   struct afs_error *err)
{
	AFS_AUTO_FD int folder_fd = afs_local_open_parent(local, keys[0], false);
	if (folder_fd < 0)
		return afs_local_is_absent(errno) ? afs_local_check_root(local, err)
						  : afs_local_fail(local, errno, "remove", keys[0], err);

	for (size_t i = 0; i < count; i++) {
		int rc = unlink_object(&local->store, folder_fd, last_segment(keys[i]));

		if (rc < 0)
			return afs_local_fail(local, -rc, "remove", keys[i], err);
	}
	if (fsync(folder_fd) < 0)
		return afs_local_fail(local, errno, "remove", keys[0], err);
	prune(local, keys[0]);
	return 0;
}

static bool are_siblings(const char *a, const char *b)
{
	return afs_bytes_compare(afs_bytes_at(a, (size_t)(last_segment(a) - a)),
				 afs_bytes_at(b, (size_t)(last_segment(b) - b))) == 0;
}

static int local_remove(struct afs_store *store, const char *const *keys, size_t count, struct afs_error *err)
{
	for (size_t i = 0; i < count; i++)
		if (admit(store, keys[i], err) < 0)
			return afs_error_result(err);
	if (count == 0)
		return 0;
	afs_store_count(store, (struct afs_store_stats){ .deletes = 1 });

	AFS_TIMED(store, AFS_VERB_DELETE);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && are_siblings(keys[first], keys[end]))
			end++;
		if (remove_siblings((struct afs_local_store *)store, keys + first, end - first, err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

static int64_t local_now_ms(G_GNUC_UNUSED struct afs_store *store)
{
	return afs_wall_ms();
}

static void local_free(struct afs_store *store)
{
	close(((struct afs_local_store *)store)->root_fd);
	g_free(store);
}

static const struct afs_store_ops local_ops = {
	.get = local_get,
	.head = local_head,
	.put = local_put,
	.remove = local_remove,
	.list = afs_local_list,
	.now_ms = local_now_ms,
	.free = local_free,
	.upload = local_upload,
};

/* A killed writer leaves its draft behind. Taking one from a live writer only fails its put. */
static void discard_old_drafts(const struct afs_local_store *local)
{
	AFS_AUTO_FD int fd = afs_local_open_parent(local, AFS_LOCAL_SCRATCH, false);
	struct dirent **entries = NULL;
	int count = fd < 0 ? 0 : scandirat(fd, ".", &entries, NULL, NULL);

	for (int i = 0; i < count; i++) {
		struct afs_object_info info = { 0 };

		if (stat_object(fd, entries[i]->d_name, 0, &info) == 0 &&
		    (afs_wall_ms() - info.modified_ms) / 1000 > SCRATCH_LIFETIME_S)
			unlinkat(fd, entries[i]->d_name, 0);
		free(entries[i]);
	}
	free(entries);
}

int afs_local_store_open(const char *path, struct afs_store **ret, struct afs_error *err)
{
	g_autofree char *expanded = afs_expand_home(path);

	if (g_mkdir_with_parents(expanded, 0700) < 0)
		return afs_fail_errno(err, "create the store directory %s", path);

	g_autofree char *real = realpath(expanded, NULL);
	int fd = real ? open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (fd < 0)
		return afs_fail_errno(err, "open the store directory %s", path);

	struct afs_local_store *local = g_new0(struct afs_local_store, 1);
	afs_store_init(&local->store, &local_ops, g_strdup(real), g_strconcat("file://", real, NULL));
	local->store.is_local = true;
	local->root_fd = fd;
	discard_old_drafts(local);
	*ret = &local->store;
	return 0;
}
