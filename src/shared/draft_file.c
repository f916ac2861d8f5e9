#include "shared/draft_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/json.h"
#include "shared/locks_internal.h"

#define FOLDER "drafts"
#define DATA_SUFFIX ".data"
#define RECORD_SUFFIX ".json"

/* -EALREADY: another process has it, or has removed it. */
static int file_open(const char *data_path, int flags, struct afs_draft_file **ret, struct afs_error *err)
{
	AFS_AUTO_FD int fd = open(data_path, O_RDWR | O_CLOEXEC | flags, 0600);
	struct stat st;

	if (fd < 0 && (errno != ENOENT || flags))
		return afs_fail_errno(err, "open %s", data_path);
	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0 || !st.st_nlink)
		return afs_fail(err, EALREADY, "another process is saving %s", data_path);

	int stem = (int)(strlen(data_path) - strlen(DATA_SUFFIX));

	*ret = g_new(struct afs_draft_file, 1);
	**ret = (struct afs_draft_file){ g_strdup(data_path),
					 g_strdup_printf("%.*s" RECORD_SUFFIX, stem, data_path),
					 g_steal_fd(&fd) };
	return 0;
}

int afs_draft_file_create(const char *state_dir, struct afs_draft_file **ret, struct afs_error *err)
{
	g_autofree char *folder = g_build_filename(state_dir, FOLDER, NULL);
	int rc = -EALREADY;

	if (g_mkdir_with_parents(folder, 0700) < 0)
		return afs_fail_errno(err, "create %s", folder);
	/* A listing of leftovers may clear a new file away before it is locked. */
	for (int tries = 0; rc == -EALREADY && tries <= AFS_BUSY_RETRIES; tries++) {
		g_autofree char *name = g_uuid_string_random();
		g_autofree char *path = g_strconcat(folder, "/", name, DATA_SUFFIX, NULL);

		rc = file_open(path, O_CREAT | O_EXCL, ret, err);
	}
	return rc;
}

int afs_draft_file_record(struct afs_draft_file *file, const struct afs_store *store,
			  const struct afs_upload *upload, bool is_whole, struct afs_error *err)
{
	g_autofree char *settings =
		g_base64_encode((const guchar *)store->settings->str, store->settings->len);
	g_autoptr(json_t) json =
		json_pack("{s:s, s:s, s:b, s:s, s:s}", "path", upload->path, "etag", upload->etag, "whole",
			  is_whole, "identity", store->identity, "settings", settings);
	g_autofree char *text = json_dumps(json, JSON_COMPACT);
	g_autoptr(GError) error = NULL;

	if (!text)
		return afs_fail(err, EILSEQ, "the names of the store and of %s must be UTF-8", upload->path);
	if (is_whole && fdatasync(file->fd) < 0)
		return afs_fail_errno(err, "flush %s", file->data_path);
	if (!g_file_set_contents_full(
		    file->record_path, text, -1,
		    G_FILE_SET_CONTENTS_CONSISTENT |
			    (is_whole ? G_FILE_SET_CONTENTS_DURABLE : G_FILE_SET_CONTENTS_ONLY_EXISTING),
		    0600, &error))
		return afs_fail(err, error->code == G_FILE_ERROR_NOSPC ? ENOSPC : EIO, "%s", error->message);
	return 0;
}

void afs_draft_file_forget(struct afs_draft_file *file)
{
	unlink(file->record_path);
}

static bool has_record(const struct afs_draft_file *file)
{
	return access(file->record_path, F_OK) == 0 || errno != ENOENT;
}

void afs_draft_file_free(struct afs_draft_file *file)
{
	if (!file)
		return;
	if (!has_record(file))
		unlink(file->data_path);
	close(file->fd);
	g_free(file->data_path);
	g_free(file->record_path);
	g_free(file);
}

static char **decode_settings(const char *encoded)
{
	g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
	gsize size = 0;
	g_autofree char *text = (char *)g_base64_decode(encoded, &size);

	for (size_t at = 0; at < size && memchr(text + at, 0, size - at); at += strlen(text + at) + 1)
		g_strv_builder_add(lines, text + at);
	return g_strv_builder_end(lines);
}

static struct afs_leftover *leftover_read(const struct afs_draft_file *file)
{
	g_autoptr(json_t) json = json_load_file(file->record_path, 0, NULL);
	struct afs_leftover *leftover = g_new0(struct afs_leftover, 1);
	const char *path, *etag, *identity, *settings = "";
	struct stat st = { 0 };
	int is_whole;

	if (json_unpack(json, "{s:s, s:s, s:b, s:s, s:s}", "path", &path, "etag", &etag, "whole", &is_whole,
			"identity", &identity, "settings", &settings) == 0)
		*leftover = (struct afs_leftover){ .path = g_strdup(path),
						   .etag = g_strdup(etag),
						   .identity = g_strdup(identity),
						   .is_whole = is_whole };
	fstat(file->fd, &st);
	leftover->data_path = g_strdup(file->data_path);
	leftover->settings = decode_settings(settings);
	leftover->size = (uint64_t)st.st_size;
	leftover->modified_ms = st.st_mtime * 1000;
	return leftover;
}

static void leftover_free(void *pointer)
{
	struct afs_leftover *leftover = pointer;

	g_free(leftover->data_path);
	g_free(leftover->path);
	g_free(leftover->etag);
	g_free(leftover->identity);
	g_strfreev(leftover->settings);
	g_free(leftover);
}

GPtrArray *afs_leftovers_list(const char *state_dir)
{
	GPtrArray *leftovers = g_ptr_array_new_with_free_func(leftover_free);
	g_autofree char *folder = g_build_filename(state_dir, FOLDER, NULL);
	g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);

	for (const char *name; dir && (name = g_dir_read_name(dir));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);
		AFS_AUTO(afs_draft_file) *file = NULL;
		struct afs_error ignored;

		if (g_str_has_suffix(name, DATA_SUFFIX) && file_open(path, 0, &file, &ignored) == 0 &&
		    has_record(file))
			g_ptr_array_add(leftovers, leftover_read(file));
	}
	return leftovers;
}

int afs_leftover_drain(const struct afs_leftover *leftover, struct afs_locks *locks,
		       enum afs_lock_patience patience, struct afs_call *call, struct afs_uploaded *ret)
{
	const struct afs_store *store = afs_locks_store(locks);
	AFS_AUTO(afs_draft_file) *file = NULL;
	struct afs_error err;

	if (g_strcmp0(leftover->identity, store->identity) != 0)
		return afs_fail(&call->err, EINVAL, "%s is not for the store %s", leftover->data_path,
				store->url);
	if (file_open(leftover->data_path, 0, &file, &call->err) < 0)
		return afs_error_result(&call->err);

	const struct afs_upload upload = { leftover->path, file->fd, leftover->etag };
	int rc = 0;

	if (leftover->is_whole)
		rc = afs_upload_locked(locks, &upload, patience, call, ret);
	else if (afs_upload_beside(locks, &upload, ret, &err) < 0)
		rc = afs_call_fail(call, &err);
	if (rc == 0)
		afs_draft_file_forget(file);
	return rc;
}
