#include <sys/stat.h>

#include "base/call.h"
#include "base/log.h"
#include "base/parallel.h"
#include "shared/lock_record.h"
#include "shared/locks_internal.h"
#include "store/conditions.h"
#include "workspace/layout.h"
#include "workspace/staging.h"

#define TRIAL_FOLDER "trials"
#define TRIAL_LIFE_MS (24 * 3600 * 1000)
#define POLL_MIN_MS 10
#define POLL_MAX_MS 500
#define RENEWERS 8
#define RELEASERS 16
#define RELEASED_MAX 8192
/* Fewer than the records that one pruning sees, so that it keeps up. */
#define TAKES_PER_PRUNING 256

struct afs_locks {
	struct afs_store *store, *bucket;
	char *prefix, *owner, *holder;
	int64_t lease_ms;
	bool enforced;
	GThread *renewer;
	GThreadPool *releasers, *pruner;
	_Atomic unsigned takes;
	_Atomic bool expects_records; /* the last name that was new to us had one */

	GMutex mutex;
	GCond changed, stop;
	GHashTable *by_path;  /* mutex */
	GHashTable *released; /* mutex; from paths to the ETags of the free records that we wrote, or "" if
				 contended */
	_Atomic bool stopping;
};

struct afs_lock {
	struct afs_locks *locks;
	char *path;
	unsigned users;    /* locks->mutex; 0 while it is being taken or released */
	char *version;     /* locks->mutex */
	bool is_contended; /* another had it just before us, and so may well have it next */
	_Atomic bool lost;
	/* When the last write that succeeded was sent. The monotonic clock misses a suspend. */
	_Atomic int64_t sent_ms, sent_wall_ms;

	GMutex writing;
	struct afs_lock_record record; /* writing */
};

static int64_t age_ms(const struct afs_lock *lock)
{
	int64_t running_ms = afs_system.monotonic_ms() - lock->sent_ms,
		wall_ms = afs_wall_ms() - lock->sent_wall_ms;

	return MAX(running_ms, wall_ms);
}

static bool is_ours(const struct afs_locks *locks, const struct afs_lock_record *record)
{
	return record->held && g_str_equal(record->owner, locks->owner);
}

/* -ESTALE: someone else wrote the record, which is then in found. */
static int write_record(struct afs_lock *lock, struct afs_lock_record *found, struct afs_error *err)
{
	struct afs_locks *locks = lock->locks;

	for (int tries = 0; tries <= AFS_BUSY_RETRIES; tries++) {
		int64_t sent_ms = afs_system.monotonic_ms(), sent_wall_ms = afs_wall_ms();
		int rc = afs_lock_record_write(locks->bucket, &lock->record, err);

		if (rc != -ESTALE && rc < 0)
			return rc;
		/* What refused it may be this very write or an earlier one, whose answer was lost. */
		if (rc < 0 && afs_lock_record_read(locks->bucket, lock->record.object, found, err) < 0)
			return afs_error_result(err);
		if (rc < 0)
			lock->record.stored = found->stored;
		if (rc == 0 || g_str_equal(found->nonce, lock->record.nonce)) {
			lock->sent_ms = sent_ms;
			lock->sent_wall_ms = sent_wall_ms;
			return 0;
		}
		if (!is_ours(locks, found))
			return afs_fail(err, ESTALE, "%s",
					*found->holder ? found->holder : "another process");
	}
	return afs_fail(err, EAGAIN, "the store keeps refusing to write the lock of %s", lock->path);
}

static struct afs_lock_record held_record(const struct afs_locks *locks)
{
	struct afs_lock_record record = { .held = true,
					  .taken_ms = afs_store_now_ms(locks->bucket),
					  .lease_ms = locks->lease_ms };

	g_strlcpy(record.owner, locks->owner, sizeof(record.owner));
	g_strlcpy(record.holder, locks->holder, sizeof(record.holder));
	return record;
}

/* One call's tries for a lock. */
struct taking {
	struct afs_lock *lock;
	bool was_refused;
	struct afs_lock_record found;  /* what the bucket is believed to have */
	struct afs_sighting *sighting; /* may be NULL */
	bool has_looked;               /* since the last holder let go */
};

/* If the write succeeds, nobody has had the lock since `found` was true. So the look need not wait for it. */
static int write_or_look(void *arg, size_t index, struct afs_error *err)
{
	struct taking *taking = arg;
	struct afs_lock *lock = taking->lock;

	if (index == 0)
		return write_record(lock, &taking->found, err);
	taking->has_looked = afs_object_sight(lock->locks->store, lock->path, taking->sighting, err) == 0;
	return 0;
}

static bool recall_release(struct afs_locks *locks, const char *path, struct afs_object_info *ret)
{
	AFS_LOCKED(&locks->mutex);
	const char *etag = g_hash_table_lookup(locks->released, path);

	g_strlcpy(ret->etag, etag ?: "", sizeof(ret->etag));
	return etag;
}

/* Guesses that the record is as we left it, or that there is none, which saves reading it. */
static int acquire(struct taking *taking, struct afs_error *err)
{
	struct afs_lock *lock = taking->lock;
	struct afs_locks *locks = lock->locks;
	struct afs_lock_record *found = &taking->found;
	g_autofree char *object = g_strconcat(locks->prefix, lock->path, NULL);

	*found = (struct afs_lock_record){ 0 };

	bool is_new = !recall_release(locks, lock->path, &found->stored);
	bool reads = taking->was_refused || (is_new ? locks->expects_records : !*found->stored.etag);

	if (reads && afs_lock_record_read(locks->bucket, object, found, err) < 0)
		return afs_error_result(err);
	for (int tries = 0; tries <= AFS_BUSY_RETRIES; tries++) {
		if (is_new)
			locks->expects_records = *found->stored.etag;
		if (afs_lock_record_left_ms(locks->bucket, found) && !is_ours(locks, found))
			break;
		lock->is_contended = !is_new && *found->owner && !g_str_equal(found->owner, locks->owner);
		lock->record = held_record(locks);
		lock->record.stored = found->stored;
		g_strlcpy(lock->record.object, object, sizeof(lock->record.object));

		int rc = afs_parallel(taking->sighting ? 2 : 1, 2, write_or_look, taking, err);

		if (rc != -ESTALE)
			return rc;
		taking->has_looked = false;
	}
	taking->was_refused = true;
	return afs_fail(err, EBUSY, "%s is locked by %s", lock->path,
			*found->holder ? found->holder : "another process");
}

static int renew_if_older(struct afs_lock *lock, int64_t limit_ms, struct afs_error *err)
{
	if (!lock->locks->enforced || (!lock->lost && age_ms(lock) < limit_ms))
		return 0;

	AFS_LOCKED(&lock->writing);
	struct afs_lock_record found = { 0 };
	int rc = lock->lost || age_ms(lock) < limit_ms ? 0 : write_record(lock, &found, err);

	if (rc == -ESTALE) {
		afs_log("the lock of %s lapsed, and was taken by %s", lock->path, err->msg);
		lock->lost = true;
	}
	return lock->lost ? afs_fail(err, ENOLCK, "the lock of %s lapsed and another took it", lock->path)
			  : rc;
}

int afs_lock_confirm(struct afs_lock *lock, struct afs_error *err)
{
	return renew_if_older(lock, lock->locks->lease_ms / 2, err);
}

static void discard(struct afs_lock *lock)
{
	AFS_LOCKED(&lock->locks->mutex);

	g_hash_table_remove(lock->locks->by_path, lock->path);
	g_cond_broadcast(&lock->locks->changed);
	g_mutex_clear(&lock->writing);
	g_free(lock->version);
	g_free(lock->path);
	g_free(lock);
}

static void remember_release(const struct afs_lock *lock)
{
	AFS_LOCKED(&lock->locks->mutex);

	if (g_hash_table_size(lock->locks->released) >= RELEASED_MAX)
		g_hash_table_remove_all(lock->locks->released);
	g_hash_table_insert(lock->locks->released, g_strdup(lock->path),
			    g_strdup(lock->is_contended ? "" : lock->record.stored.etag));
}

/* Not a DELETE, whose condition MinIO ignores. */
static void set_free(void *item, G_GNUC_UNUSED void *arg)
{
	struct afs_lock *lock = item;
	struct afs_lock_record found = { 0 };
	struct afs_error err;

	lock->record.held = false;

	int rc = lock->locks->enforced && !lock->lost ? write_record(lock, &found, &err) : -ESTALE;

	if (rc == 0)
		remember_release(lock);
	else if (rc != -ESTALE)
		afs_log("the lock of %s is left to lapse: %s", lock->path, err.msg);
	discard(lock);
}

/* Returns whether that was the last user. */
static bool leave(struct afs_lock *lock)
{
	AFS_LOCKED(&lock->locks->mutex);

	return --lock->users == 0;
}

void afs_lock_release(struct afs_lock *lock)
{
	if (lock && leave(lock))
		afs_pool_push(lock->locks->releasers, lock);
}

void afs_lock_release_and_wait(struct afs_lock *lock)
{
	if (lock && leave(lock))
		set_free(lock, NULL);
}

static void prune(void *item, G_GNUC_UNUSED void *arg)
{
	struct afs_locks *locks = item;
	struct afs_lock_record claim = held_record(locks);
	struct afs_error err;

	/* Our own takers would write over a claim in our name, and its DELETE would then remove their lock.
	 */
	*claim.owner = '\0';
	if (afs_lock_records_prune(locks->bucket, &claim, &locks->stopping, &err) < 0)
		afs_log("old locks stay in the bucket: %s", err.msg);
}

/* Returns 1 for a lock that is held here already, and 0 for a new one that has yet to be acquired. */
static int join_or_add(struct afs_locks *locks, const char *path, struct afs_call *call,
		       struct afs_lock **ret)
{
	AFS_LOCKED(&locks->mutex);
	struct afs_lock *lock;

	while ((lock = g_hash_table_lookup(locks->by_path, path)) && !lock->users) {
		int rc = afs_call_wait(call, &locks->changed, &locks->mutex, AFS_NO_DEADLINE);

		if (rc < 0)
			return rc;
	}
	if (lock) {
		lock->users++;
	} else {
		lock = g_new0(struct afs_lock, 1);
		lock->locks = locks;
		lock->path = g_strdup(path);
		g_mutex_init(&lock->writing);
		g_hash_table_insert(locks->by_path, lock->path, lock);
	}
	*ret = lock;
	return lock->users > 0;
}

static int try_take(struct afs_locks *locks, const char *path, struct afs_call *call, struct taking *taking,
		    struct afs_error *err)
{
	struct afs_lock *lock = NULL;
	int joined = join_or_add(locks, path, call, &lock);

	if (joined < 0)
		return afs_fail(err, -joined, "stopped waiting for the lock of %s", path);
	/* A lost lock is not taken afresh for its old holders, who would write what they read before. */
	if (joined && afs_lock_confirm(lock, err) < 0) {
		afs_lock_release(lock);
		return afs_error_result(err);
	}
	taking->lock = lock;
	if (!joined && locks->enforced && acquire(taking, err) < 0) {
		discard(lock);
		return afs_error_result(err);
	}
	if (!joined && locks->enforced && locks->takes++ % TAKES_PER_PRUNING == 0 &&
	    !g_thread_pool_unprocessed(locks->pruner))
		afs_pool_push(locks->pruner, locks);

	AFS_LOCKED(&locks->mutex);

	lock->users += !joined;
	g_cond_broadcast(&locks->changed);
	return 0;
}

static int take(struct afs_locks *locks, const char *path, enum afs_lock_patience patience,
		struct afs_call *call, struct taking *taking)
{
	struct afs_retries retries = afs_retries_start(&(struct afs_contention){ 0 });
	struct afs_error err;

	if (afs_locks_check_path(locks, path, &call->err) < 0)
		return afs_error_result(&call->err);
	if (!call->may_wait)
		return -EWOULDBLOCK;
	for (int32_t pause_ms = POLL_MIN_MS;; pause_ms = MIN(2 * pause_ms, POLL_MAX_MS)) {
		int rc = try_take(locks, path, call, taking, &err);

		if (rc == 0)
			return 0;
		if (rc == -EINTR || (call->abandoned && call->abandoned(call->arg)))
			return -EINTR;

		/* A pruner is about to let go, and is no reason to refuse even a single try. */
		bool may_retry = patience == AFS_LOCK_RETRY || (taking->found.held && !*taking->found.object);

		if (patience == AFS_LOCK_WAIT && (rc == -EBUSY || rc == -ENOLCK))
			afs_system.sleep_ms(g_random_int_range(pause_ms / 2, pause_ms));
		else if (!may_retry || rc != -EBUSY || !afs_retries_pause(&retries))
			return afs_call_fail(call, &err);
	}
}

int afs_lock_take(struct afs_locks *locks, const char *path, enum afs_lock_patience patience,
		  struct afs_call *call, struct afs_lock **ret)
{
	struct taking taking = { 0 };
	int rc = take(locks, path, patience, call, &taking);

	if (rc == 0)
		*ret = taking.lock;
	return rc;
}

int afs_lock_take_and_look(struct afs_locks *locks, const char *path, struct afs_sighting *sighting,
			   struct afs_call *call, struct afs_lock **ret)
{
	struct taking taking = { .sighting = sighting };
	struct afs_error err;
	int rc = take(locks, path, AFS_LOCK_RETRY, call, &taking);

	if (rc < 0)
		return rc;
	if (!taking.has_looked && afs_object_sight(locks->store, path, sighting, &err) < 0) {
		afs_lock_release(taking.lock);
		return afs_call_fail(call, &err);
	}
	*ret = taking.lock;
	return 0;
}

void afs_lock_note_version(struct afs_lock *lock, const char *etag)
{
	AFS_LOCKED(&lock->locks->mutex);

	g_free(lock->version);
	lock->version = g_strdup(etag);
}

bool afs_lock_recall_version(struct afs_lock *lock, struct afs_object_info *info)
{
	AFS_LOCKED(&lock->locks->mutex);

	if (lock->version)
		g_strlcpy(info->etag, lock->version, sizeof(info->etag));
	return lock->version;
}

/* One failure must not keep the others from being renewed, and the next round tries again. */
static int renew_and_release(void *due, size_t index, struct afs_error *err)
{
	AFS_AUTO(afs_lock) *lock = ((GPtrArray *)due)->pdata[index];

	renew_if_older(lock, lock->locks->lease_ms / 4, err);
	return 0;
}

/* Waits a while, and takes those that are then due. NULL when it is time to stop. */
static GPtrArray *await_due(struct afs_locks *locks)
{
	AFS_LOCKED(&locks->mutex);
	GHashTableIter iter;
	void *value;

	if (!locks->stopping)
		g_cond_wait_until(&locks->stop, &locks->mutex,
				  g_get_monotonic_time() + locks->lease_ms * 1000 / 8);
	if (locks->stopping)
		return NULL;

	GPtrArray *due = g_ptr_array_new();

	for (g_hash_table_iter_init(&iter, locks->by_path); g_hash_table_iter_next(&iter, NULL, &value);) {
		struct afs_lock *lock = value;

		if (lock->users && !lock->lost && age_ms(lock) >= locks->lease_ms / 4) {
			lock->users++;
			g_ptr_array_add(due, lock);
		}
	}
	return due;
}

static void *keep_renewing(void *locks)
{
	struct afs_error ignored;

	for (GPtrArray *due; (due = await_due(locks)); g_ptr_array_unref(due))
		if (due->len)
			afs_parallel(due->len, RENEWERS, renew_and_release, due, &ignored);
	return NULL;
}

static int try_store(const struct afs_locks_config *config, struct afs_error *err)
{
	g_autofree char *name = afs_name_in_store("passed", config->bucket);
	g_autofree char *folder =
		config->state_dir ? g_build_filename(config->state_dir, TRIAL_FOLDER, NULL) : NULL;
	g_autofree char *passed = folder ? g_build_filename(folder, name, NULL) : NULL;
	enum afs_conditions enforced;
	struct stat st;

	if (passed && stat(passed, &st) == 0 && ABS(afs_wall_ms() - st.st_mtime * 1000) < TRIAL_LIFE_MS)
		return 0;
	if (afs_store_probe_conditions(config->bucket, &enforced, err) < 0)
		return afs_wrap(err, "locks need to write under %s/" AFS_OWN_PREFIX, config->bucket->url);
	if (enforced != AFS_CONDITIONS_ALL)
		return afs_fail(
			err, EROFS,
			"%s does not enforce conditional writes, so writers could overwrite each other: "
			"set single_writer if nothing else will write there",
			config->bucket->url);
	if (passed && g_mkdir_with_parents(folder, 0700) == 0)
		g_file_set_contents_full(passed, "", 0, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
	return 0;
}

int afs_locks_open(const struct afs_locks_config *config, struct afs_locks **ret, struct afs_error *err)
{
	int64_t lease_ms = config->lease_ms ?: AFS_LOCK_LEASE_DEFAULT_MS;

	if (lease_ms < AFS_LOCK_LEASE_MIN_MS || lease_ms > AFS_LOCK_LEASE_MAX_MS)
		return afs_fail(err, EINVAL, "lock_lease must be from 1s to 1h");

	int rc = try_store(config, err);

	if (rc < 0 && !(config->single_writer && (rc == -EROFS || rc == -EACCES)))
		return rc;

	struct afs_locks *locks = g_new0(struct afs_locks, 1);
	g_autofree char *host = g_str_to_ascii(g_get_host_name(), "C");

	locks->store = config->store;
	locks->bucket = config->bucket;
	locks->prefix = afs_prefix_in_bucket(config->store, config->bucket);
	locks->owner = g_uuid_string_random();
	locks->holder = g_strdup_printf("process %d on %s", (int)getpid(), host);
	locks->lease_ms = lease_ms;
	locks->enforced = rc == 0;
	locks->by_path = g_hash_table_new(g_str_hash, g_str_equal);
	locks->released = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	locks->releasers = g_thread_pool_new(set_free, NULL, RELEASERS, FALSE, NULL);
	locks->pruner = g_thread_pool_new(prune, NULL, 1, FALSE, NULL);
	g_mutex_init(&locks->mutex);
	g_cond_init(&locks->changed);
	g_cond_init(&locks->stop);
	locks->renewer = afs_thread_start("locks", keep_renewing, locks);
	*ret = locks;
	return 0;
}

void afs_locks_free(struct afs_locks *locks)
{
	if (!locks)
		return;
	g_mutex_lock(&locks->mutex);
	locks->stopping = true;
	g_cond_signal(&locks->stop);
	g_mutex_unlock(&locks->mutex);
	g_thread_join(locks->renewer);
	g_thread_pool_free(locks->releasers, FALSE, TRUE);
	g_thread_pool_free(locks->pruner, TRUE, TRUE);

	g_hash_table_unref(locks->released);
	g_hash_table_unref(locks->by_path);
	g_mutex_clear(&locks->mutex);
	g_cond_clear(&locks->changed);
	g_cond_clear(&locks->stop);
	g_free(locks->prefix);
	g_free(locks->owner);
	g_free(locks->holder);
	g_free(locks);
}

struct afs_store *afs_locks_store(const struct afs_locks *locks)
{
	return locks->store;
}

bool afs_locks_are_enforced(const struct afs_locks *locks)
{
	return locks->enforced;
}

int afs_locks_check_path(const struct afs_locks *locks, const char *path, struct afs_error *err)
{
	g_autofree char *fenced = g_strconcat("/", locks->prefix, path, "/", NULL);

	if (strstr(fenced, "/" AFS_OWN_PREFIX))
		return afs_fail(err, EPERM, "%s: the name _agentfs is reserved", path);
	if (!g_utf8_validate(path, -1, NULL))
		return afs_fail(err, EILSEQ, "an object's name must be UTF-8");
	if (strlen(locks->prefix) + strlen(path) > AFS_KEY_MAX)
		return afs_fail(err, ENAMETOOLONG, "a key may be at most %d bytes long", AFS_KEY_MAX);
	return 0;
}

size_t afs_locks_room_for_path(const struct afs_locks *locks)
{
	return AFS_KEY_MAX - strlen(locks->prefix);
}
