#include "shared/upload.h"

#include <sys/stat.h>

#include "base/conflict_name.h"
#include "base/content_type.h"
#include "shared/locks_internal.h"

/* -ESTALE unless the object has the upload's bytes, as it does when only the answer to an upload was lost. */
static int check_same(struct afs_store *store, const struct afs_upload *upload, struct afs_object_info *ret,
		      struct afs_error *err)
{
	struct stat st;

	if (fstat(upload->fd, &st) < 0)
		return afs_fail_errno(err, "read the draft of %s", upload->path);
	if (afs_object_look(store, upload->path, ret, err) < 0)
		return afs_error_result(err);
	if (!*ret->etag || ret->size != (uint64_t)st.st_size)
		return afs_fail(err, ESTALE, "another client has replaced or removed %s", upload->path);
	return afs_object_compare(store, upload->path, ret, upload->fd, err);
}

struct guarded_file {
	struct afs_lock *lock;
	int fd;
	off_t offset;
};

/* The lock is confirmed at every read, the last of which comes just before the upload is completed. */
static ssize_t read_guarded(void *arg, void *buffer, size_t size, struct afs_error *err)
{
	struct guarded_file *file = arg;

	if (file->lock && afs_lock_confirm(file->lock, err) < 0)
		return afs_error_result(err);

	ssize_t got = TEMP_FAILURE_RETRY(pread(file->fd, buffer, size, file->offset));

	if (got < 0)
		return afs_fail_errno(err, "read what is to be uploaded");
	file->offset += got;
	return got;
}

static int send_file(struct afs_locks *locks, struct afs_lock *lock, const struct afs_upload *upload,
		     struct afs_object_info *ret, struct afs_error *err)
{
	struct afs_store *store = afs_locks_store(locks);
	struct afs_put put = { .content_type = afs_content_type(upload->path) };
	struct guarded_file file = { lock, upload->fd, 0 };
	struct afs_object_info found;
	struct stat st;

	if (fstat(upload->fd, &st) < 0)
		return afs_fail_errno(err, "read the draft of %s", upload->path);
	if (afs_locks_are_enforced(locks)) {
		put.create_only = !*upload->etag;
		put.if_match = *upload->etag ? upload->etag : NULL;
	} else if (afs_object_look(store, upload->path, &found, err) < 0) {
		return afs_error_result(err);
	} else if (!g_str_equal(found.etag, upload->etag)) {
		return -ESTALE;
	}
	return afs_store_upload(
		store, upload->path,
		&(struct afs_source){ read_guarded, &file, (uint64_t)st.st_size, AFS_EXTRA_PART_BYTES }, &put,
		ret, err);
}

int afs_upload_exactly(struct afs_locks *locks, struct afs_lock *lock, const struct afs_upload *upload,
		       struct afs_object_info *ret, struct afs_error *err)
{
	struct afs_object_info info;
	int rc = send_file(locks, lock, upload, &info, err);

	if (rc == -ESTALE || rc == -EEXIST || rc == -ENOLCK)
		rc = check_same(afs_locks_store(locks), upload, &info, err);
	if (rc == 0)
		*ret = info;
	/* A refusal leaves the remembered version, since the kernel repeats a rename that gave ESTALE. */
	if (lock && rc == 0)
		afs_lock_note_version(lock, info.etag);
	return rc;
}

/* Beside the object, or at the top if the key would be too long there. */
static char *copy_path(const struct afs_locks *locks, const char *path)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *date = g_date_time_format(now, "%Y%m%dT%H%M%SZ");
	g_autofree char *tag = g_strdup_printf("%s-%08x", date, g_random_int());
	const char *slash = strrchr(path, '/');
	int folder = slash ? (int)(slash + 1 - path) : 0;
	g_autofree char *name = afs_conflict_name(path + folder, tag);
	bool fits = (size_t)folder + strlen(name) <= afs_locks_room_for_path(locks);

	return g_strdup_printf("%.*s%s", fits ? folder : 0, path, name);
}

static int make_copy(struct afs_locks *locks, const struct afs_upload *upload, struct afs_uploaded *ret,
		     struct afs_error *err)
{
	g_autofree char *path = copy_path(locks, upload->path);

	if (afs_upload_exactly(locks, NULL, &(struct afs_upload){ path, upload->fd, "" }, &ret->info, err) <
	    0)
		return afs_wrap(err, "keep a conflict copy of %s", upload->path);
	g_strlcpy(ret->copy, path, sizeof(ret->copy));
	return 0;
}

int afs_upload_or_copy(struct afs_locks *locks, struct afs_lock *lock, const struct afs_upload *upload,
		       struct afs_uploaded *ret, struct afs_error *err)
{
	int rc = afs_upload_exactly(locks, lock, upload, &ret->info, err);

	if (lock && rc == -ESTALE)
		afs_lock_note_version(lock, NULL);
	*ret->copy = '\0';
	return rc == -ESTALE ? make_copy(locks, upload, ret, err) : rc;
}

int afs_upload_beside(struct afs_locks *locks, const struct afs_upload *upload, struct afs_uploaded *ret,
		      struct afs_error *err)
{
	int rc = check_same(afs_locks_store(locks), upload, &ret->info, err);

	*ret->copy = '\0';
	return rc == -ESTALE ? make_copy(locks, upload, ret, err) : rc;
}

int afs_upload_locked(struct afs_locks *locks, const struct afs_upload *upload,
		      enum afs_lock_patience patience, struct afs_call *call, struct afs_uploaded *ret)
{
	AFS_AUTO(afs_lock) *lock = NULL;
	struct afs_object_info found;
	struct afs_error err;
	int rc = afs_lock_take(locks, upload->path, patience, call, &lock);

	if (rc < 0)
		return rc;
	if ((!upload->etag && afs_object_look(afs_locks_store(locks), upload->path, &found, &err) < 0) ||
	    afs_upload_or_copy(locks, lock,
			       &(struct afs_upload){ upload->path, upload->fd, upload->etag ?: found.etag },
			       ret, &err) < 0)
		return afs_call_fail(call, &err);
	return 0;
}
