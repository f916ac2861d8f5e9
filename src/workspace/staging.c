#include "workspace/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "workspace/generation.h"

#define SERVING_FILE "epoch"
#define STORE_FILE "store"
#define RESERVE_FILE "reserve"
#define RESERVE_BYTES (8 * AFS_MIB)
#define DRAIN_WAIT_MS 600000
#define POLL_MS 10
#define GLANCE_MS 100 /* longer than agentfs status holds a lock */

static bool is_being_served(int dir_fd)
{
	AFS_AUTO_FD int fd = openat(dir_fd, SERVING_FILE, O_RDONLY | O_CLOEXEC);

	return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
}

/* -EWOULDBLOCK leaves staging->fd open on the folder that another process has. */
static int try_lock(struct afs_staging *staging, struct afs_error *err)
{
	struct stat st;

	afs_closep(&staging->fd);
	staging->fd = -1;
	if (g_mkdir_with_parents(staging->path, 0700) < 0 && errno != ENOENT)
		return afs_fail_errno(err, "create the state directory %s", staging->path);
	staging->fd = open(staging->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (staging->fd < 0 || flock(staging->fd, LOCK_EX | LOCK_NB) < 0 || fstat(staging->fd, &st) < 0) {
		/* Its last owner removes it on leaving. */
		errno = errno == ENOENT ? EWOULDBLOCK : errno;
		return afs_fail_errno(err, "lock %s", staging->path);
	}
	return st.st_nlink ? 0 : -EWOULDBLOCK;
}

static int lock_folder(struct afs_staging *staging, const char *session,
		       const struct afs_contention *contention, struct afs_error *err)
{
	int64_t start_ms = afs_system.monotonic_ms();
	/* The usual retries, but in small steps: after a plain umount the daemon needs a moment to notice. */
	int64_t serving_ms = MAX(contention->wait_ms, (int64_t)AFS_BUSY_RETRIES * AFS_BUSY_PAUSE_MS);
	int rc;

	while ((rc = try_lock(staging, err)) == -EWOULDBLOCK) {
		int64_t waited_ms = afs_system.monotonic_ms() - start_ms;

		if (waited_ms >= serving_ms && is_being_served(staging->fd))
			return afs_fail(err, EBUSY,
					"session %s is already in use on this host: agentfs status says "
					"where; unmount "
					"it, or mount with ro",
					session);
		if (waited_ms >= MAX(serving_ms, DRAIN_WAIT_MS))
			return afs_fail(err, EBUSY,
					"the last mount of session %s on this host is still saving: see "
					"agentfs status",
					session);
		afs_system.sleep_ms(POLL_MS);
	}
	return rc;
}

static int read_claim(struct afs_staging *staging, bool serving, struct afs_error *err)
{
	struct afs_claim stored;

	staging->serving_fd = openat(staging->fd, SERVING_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (staging->serving_fd < 0 ||
	    (serving && TEMP_FAILURE_RETRY(flock(staging->serving_fd, LOCK_EX)) < 0))
		return afs_fail_errno(err, "lock %s/" SERVING_FILE, staging->path);
	staging->claimed = afs_pread_all(staging->serving_fd, &stored, sizeof(stored), 0) == 0;
	if (staging->claimed)
		staging->last = (struct afs_claim){ GUINT64_FROM_LE(stored.epoch), stored.opening };
	return 0;
}

char *afs_name_in_store(const char *name, const struct afs_store *store)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, store->identity, -1);

	return g_strdup_printf("%s.%.16s", name, digest);
}

char *afs_staging_path(const char *state_dir, const struct afs_store *store, const char *session)
{
	g_autofree char *name = afs_name_in_store(session, store);

	return g_build_filename(state_dir, AFS_STAGING_FOLDER, name, NULL);
}

static struct afs_staging *staging_new(const char *state_dir, const struct afs_store *store,
				       const char *session)
{
	struct afs_staging *staging = g_new(struct afs_staging, 1);

	*staging = (struct afs_staging){ .path = afs_staging_path(state_dir, store, session),
					 .fd = -1,
					 .serving_fd = -1 };
	return staging;
}

/* A full disk must not keep a session from being mounted. Without this file, drain needs to be told the
 * store. */
static void note_store(const struct afs_staging *staging, const struct afs_store *store)
{
	g_autofree char *path = g_build_filename(staging->path, STORE_FILE, NULL);

	if (store->settings && store->settings->len)
		g_file_set_contents_full(path, store->settings->str, (gssize)store->settings->len,
					 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
					 0600, NULL);
}

char **afs_staging_read_store(const char *folder)
{
	g_autofree char *path = g_build_filename(folder, STORE_FILE, NULL);
	g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
	g_autofree char *content = NULL;
	gsize size = 0;

	g_file_get_contents(path, &content, &size, NULL);
	for (size_t at = 0; at < size; at += strlen(content + at) + 1)
		g_strv_builder_add(lines, content + at);
	return g_strv_builder_end(lines);
}

int afs_staging_open(const char *state_dir, const struct afs_store *store, const char *session,
		     const struct afs_contention *contention, struct afs_staging **ret, struct afs_error *err)
{
	AFS_AUTO(afs_staging) *staging = staging_new(state_dir, store, session);

	if (lock_folder(staging, session, contention, err) < 0 || read_claim(staging, true, err) < 0)
		return afs_error_result(err);
	note_store(staging, store);
	*ret = g_steal_pointer(&staging);
	return 0;
}

int afs_staging_adopt(const char *state_dir, const struct afs_store *store, const char *session,
		      struct afs_staging **ret, struct afs_error *err)
{
	AFS_AUTO(afs_staging) *staging = staging_new(state_dir, store, session);
	int rc = try_lock(staging, err);

	for (int waited_ms = 0; rc == -EWOULDBLOCK && waited_ms < GLANCE_MS; waited_ms += POLL_MS) {
		afs_system.sleep_ms(POLL_MS);
		rc = try_lock(staging, err);
	}
	if (rc == -EWOULDBLOCK)
		return afs_fail(err, EBUSY, "another process on this host has it: see agentfs status");
	if (rc < 0 || read_claim(staging, false, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&staging);
	return 0;
}

enum afs_staging_use afs_staging_use_of(const char *folder)
{
	AFS_AUTO_FD int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) == 0)
		return AFS_STAGING_ABANDONED;
	return is_being_served(fd) ? AFS_STAGING_SERVED : AFS_STAGING_SAVING;
}

void afs_staging_free(struct afs_staging *staging)
{
	if (!staging)
		return;
	afs_closep(&staging->serving_fd);
	afs_closep(&staging->fd);
	g_free(staging->path);
	g_free(staging);
}

int afs_staging_note_claim(struct afs_staging *staging, struct afs_claim claim, struct afs_error *err)
{
	struct afs_claim stored = { GUINT64_TO_LE(claim.epoch), claim.opening };

	if (afs_pwrite_all(staging->serving_fd, afs_bytes_at(&stored, sizeof(stored)), 0) < 0)
		return afs_fail_errno(err, "write to the state directory %s", staging->path);
	staging->claimed = true;
	return 0;
}

void afs_staging_stop_serving(struct afs_staging *staging)
{
	flock(staging->serving_fd, LOCK_UN);
}

static bool holds_journals(const struct afs_staging *staging)
{
	g_autoptr(GDir) dir = g_dir_open(staging->path, 0, NULL);
	const char *name = NULL;

	while (dir && (name = g_dir_read_name(dir)))
		if (strstr(name, AFS_JOURNAL_SUFFIX))
			return true;
	return false;
}

bool afs_staging_remove(struct afs_staging *staging)
{
	afs_staging_release_reserve(staging);
	unlinkat(staging->fd, SERVING_FILE, 0);
	if (!holds_journals(staging))
		unlinkat(staging->fd, STORE_FILE, 0);
	return rmdir(staging->path) == 0;
}

int afs_staging_flush(const struct afs_staging *staging, struct afs_error *err)
{
	static const char *const paths[] = { STORE_FILE, "..", "../..", "../../.." };

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		AFS_AUTO_FD int fd = openat(staging->fd, paths[i], O_RDONLY | O_CLOEXEC);

		if (fd >= 0 && fsync(fd) < 0)
			return afs_fail_errno(err, "flush the state directory %s", staging->path);
	}
	return 0;
}

bool afs_staging_fill_reserve(struct afs_staging *staging)
{
	AFS_AUTO_FD int fd = openat(staging->fd, RESERVE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0 && fallocate(fd, 0, 0, RESERVE_BYTES) == 0)
		return true;
	afs_staging_release_reserve(staging);
	return false;
}

bool afs_staging_release_reserve(struct afs_staging *staging)
{
	return unlinkat(staging->fd, RESERVE_FILE, 0) == 0;
}
