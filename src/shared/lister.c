#include "shared/lister.h"

#include <stdatomic.h>

#include "base/call.h"
#include "base/parallel.h"
#include "base/system.h"
#include "shared/key_order.h"
#include "workspace/layout.h"

#define PAGE_KEYS 1000
/* Without a lifetime, the neighbours of a name that is looked up are of no use. */
#define UNCACHED_PAGE_KEYS 100
#define THREADS_MAX 16
/* A walk is this many directories read with no long pause between them. */
#define WALK_DIRECTORIES 3
#define WALK_PAUSE_MS 2000
#define WALK_FIRST_CREDIT_KEYS (4 * PAGE_KEYS)
#define WALK_MAX_CREDIT_KEYS (32 * PAGE_KEYS)
#define WALK_CREDIT_PER_ENTRY 4
/* How many of the walk's pages a reader waits for before asking for its own. */
#define WALK_PAGES_AWAITED 4

struct job {
	struct afs_lister *lister;
	char *scope;
	bool is_walk;
	unsigned page_keys;
	int64_t asked_us;
	GArray *keys;
	bool has_enough;
	/* Under the lister's lock: */
	char *from;
	bool is_done;
	struct afs_error err;
};

struct afs_lister {
	struct afs_listings_config config;
	struct afs_catalog *catalog;
	const char *prefix;
	GThreadPool *threads;
	_Atomic uint64_t progress;
	GMutex lock;
	GCond arrival;
	/* Under the lock: */
	GQueue jobs;
	struct job *walk; /* one of the jobs, or NULL */
	unsigned directories_read;
	int64_t read_ms;
	int credit_keys;
};

static void clear_key(void *key)
{
	g_free(((struct afs_catalog_key *)key)->key);
}

static void clear_job(void *arg)
{
	struct job *job = arg;

	g_free(job->scope);
	g_free(job->from);
	g_array_unref(job->keys);
}

static bool is_flat(const struct job *job)
{
	return g_str_equal(job->scope, AFS_SCOPE_FLAT);
}

/* The end of the fresh flat span that holds position, or NULL. */
static char *listed_until(struct afs_lister *lister, const char *position)
{
	int64_t asked_us, since_us = afs_catalog_now_us() - lister->config.ttl_ms * 1000;

	afs_catalog_begin(lister->catalog);

	char *end = afs_catalog_span_end(lister->catalog, AFS_SCOPE_FLAT, position, since_us, &asked_us);

	afs_catalog_end(lister->catalog);
	return end;
}

/* Whether a walk that has come to position has anything to gain by going on from there. */
static bool is_worth_walking(const struct afs_lister *lister, const char *position)
{
	return lister->credit_keys > 0 && g_str_has_prefix(position, lister->prefix) && *position != '\xff' &&
	       !g_str_has_prefix(position, AFS_OWN_PREFIX) && !strstr(position, "/" AFS_OWN_PREFIX);
}

/* Takes `to`. */
static void deliver_page(struct job *job, char *to)
{
	struct afs_lister *lister = job->lister;

	afs_catalog_add_page(lister->catalog, &(struct afs_catalog_page){ job->scope, job->from, to,
									  job->asked_us, job->keys });

	/* Every page bears the time of the first, since there is no telling when the server read it. */
	bool is_ageing = afs_catalog_now_us() - job->asked_us > lister->config.ttl_ms * 1000 / 4;
	g_autofree char *listed = job->is_walk ? listed_until(lister, to) : NULL;
	AFS_LOCKED(&lister->lock);

	if (job->is_walk)
		lister->credit_keys -= PAGE_KEYS;
	job->has_enough = !job->is_walk || listed || is_ageing || !is_worth_walking(lister, to);
	g_array_set_size(job->keys, 0);
	g_free(job->from);
	job->from = to;
	lister->progress++;
	g_cond_broadcast(&lister->arrival);
}

static int take_key(void *arg, const char *key, const struct afs_object_info *info, struct afs_error *err)
{
	struct job *job = arg;
	struct afs_catalog_key listed = { .key = g_strconcat(job->lister->prefix, key, NULL) };

	if (strcmp(listed.key, job->from) < 0) {
		g_free(listed.key);
		return 0;
	}
	if (info)
		listed.info = *info;
	g_array_append_val(job->keys, listed);
	if (job->keys->len == job->page_keys)
		deliver_page(job, info ? afs_key_successor(listed.key) : afs_key_past(listed.key));
	return job->has_enough ? afs_fail(err, ECANCELED, "enough has been listed") : 0;
}

static void run_job(void *item, void *arg)
{
	struct job *job = item;
	struct afs_lister *lister = arg;
	const char *directory = is_flat(job) ? lister->prefix : job->scope;
	size_t skipped = strlen(lister->prefix);
	g_autofree char *before =
		g_str_equal(job->from, directory) ? NULL : afs_key_before(job->from + skipped);
	const struct afs_list list = { .prefix = directory + skipped,
				       .start_after = before,
				       .directories = !is_flat(job),
				       .visit = take_key,
				       .arg = job };
	struct afs_error err;

	job->asked_us = afs_catalog_now_us();

	int rc = afs_store_list(lister->config.store, &list, &err);

	if (rc == 0)
		deliver_page(job, afs_key_end_of(directory));

	AFS_LOCKED(&lister->lock);

	if (rc < 0 && !job->has_enough)
		job->err = err;
	if (job->is_walk) {
		lister->walk = NULL;
		if (job->err.code)
			lister->credit_keys = 0;
	}
	job->is_done = true;
	g_queue_remove(&lister->jobs, job);
	g_cond_broadcast(&lister->arrival);
	g_atomic_rc_box_release_full(job, clear_job);
}

struct afs_lister *afs_lister_new(const struct afs_listings_config *config, struct afs_catalog *catalog,
				  const char *prefix)
{
	struct afs_lister *lister = g_new0(struct afs_lister, 1);

	lister->config = *config;
	lister->catalog = catalog;
	lister->prefix = prefix;
	lister->threads = g_thread_pool_new(run_job, lister, THREADS_MAX, FALSE, NULL);
	return lister;
}

void afs_lister_free(struct afs_lister *lister)
{
	if (!lister)
		return;
	g_mutex_lock(&lister->lock);
	lister->credit_keys = 0;
	g_mutex_unlock(&lister->lock);
	g_thread_pool_free(lister->threads, FALSE, TRUE);
	g_free(lister);
}

uint64_t afs_lister_progress(struct afs_lister *lister)
{
	return lister->progress;
}

/* Under the lock, which is as long as the result is borrowed. */
static struct job *start_job(struct afs_lister *lister, const char *scope, const char *from,
			     unsigned page_keys, bool is_walk)
{
	struct job *job = g_atomic_rc_box_new(struct job);

	*job = (struct job){ .lister = lister,
			     .scope = g_strdup(scope),
			     .from = g_strdup(from),
			     .is_walk = is_walk,
			     .page_keys = page_keys,
			     .keys = g_array_new(FALSE, FALSE, sizeof(struct afs_catalog_key)) };
	g_array_set_clear_func(job->keys, clear_key);
	g_queue_push_tail(&lister->jobs, job);
	afs_pool_push(lister->threads, job);
	return job;
}

static struct job *job_for(struct afs_lister *lister, struct afs_gap *gap)
{
	const struct job *walk = lister->walk;

	if (walk && !walk->has_enough && strcmp(walk->from, gap->from) <= 0 &&
	    g_str_has_prefix(walk->from, gap->directory) && gap->is_mid_directory &&
	    gap->pages_awaited < WALK_PAGES_AWAITED) {
		gap->pages_awaited++;
		return lister->walk;
	}

	const char *scope = gap->is_mid_directory ? gap->directory : AFS_SCOPE_FLAT;
	g_autofree char *from = g_strdup(gap->from);
	char *slash = gap->is_mid_directory ? strchr(from + strlen(scope), '/') : NULL;

	/* A folded listing takes a subdirectory whole or not at all. */
	if (slash)
		slash[1] = '\0';
	for (GList *link = lister->jobs.head; link; link = link->next) {
		struct job *job = link->data;

		if (!job->has_enough && (is_flat(job) || g_str_equal(job->scope, scope)) &&
		    g_str_equal(job->from, from))
			return job;
	}
	/* Some servers spend a place in a folded page on the name that it starts after. */
	if (gap->is_mid_directory)
		return start_job(lister, scope, from, PAGE_KEYS - 1, false);
	return start_job(lister, scope, from, lister->config.ttl_ms ? PAGE_KEYS : UNCACHED_PAGE_KEYS, false);
}

int afs_lister_fill(struct afs_lister *lister, struct afs_call *call, struct afs_gap *gap, uint64_t progress)
{
	if (!call->may_wait)
		return -EWOULDBLOCK;

	int64_t deadline_ms = afs_system.monotonic_ms() + lister->config.deadline_ms;
	AFS_LOCKED(&lister->lock);

	if (lister->progress != progress)
		return 0;

	struct job *job = g_atomic_rc_box_acquire(job_for(lister, gap));
	g_autofree char *from = g_strdup(job->from);
	int rc = 0;

	while (rc == 0 && !job->is_done && g_str_equal(job->from, from))
		rc = afs_call_wait(call, &lister->arrival, &lister->lock, deadline_ms);
	if (rc == -ETIMEDOUT)
		rc = afs_fail(&call->err, EIO, "list %s: no answer in %d s", lister->config.store->url,
			      (int)(lister->config.deadline_ms / 1000));
	else if (rc == 0 && job->err.code)
		rc = afs_fail(&call->err, job->err.code == EACCES ? EACCES : EIO, "%s", job->err.msg);
	g_atomic_rc_box_release_full(job, clear_job);
	return rc;
}

/* Returns whether this is a walk that has no listing running ahead of it, and could pay for one. */
static bool count_reading(struct afs_lister *lister, bool from_start, unsigned entries)
{
	int64_t now_ms = afs_system.monotonic_ms();
	AFS_LOCKED(&lister->lock);

	if (!lister->directories_read || now_ms - lister->read_ms > WALK_PAUSE_MS) {
		lister->directories_read = 0;
		lister->credit_keys = WALK_FIRST_CREDIT_KEYS;
	}
	lister->read_ms = now_ms;
	lister->directories_read += from_start;
	lister->credit_keys =
		MIN(lister->credit_keys + (int)entries * WALK_CREDIT_PER_ENTRY, WALK_MAX_CREDIT_KEYS);
	return from_start && lister->directories_read >= WALK_DIRECTORIES && !lister->walk &&
	       lister->credit_keys > 0;
}

void afs_lister_note_reading(struct afs_lister *lister, const char *directory, bool from_start,
			     unsigned entries)
{
	if (!lister->config.ttl_ms || !count_reading(lister, from_start, entries))
		return;

	g_autofree char *from = g_strdup(directory);

	for (int pages = 0; pages < WALK_PAGES_AWAITED; pages++) {
		char *end = listed_until(lister, from);

		if (!end) {
			AFS_LOCKED(&lister->lock);

			if (!lister->walk && is_worth_walking(lister, from))
				lister->walk = start_job(lister, AFS_SCOPE_FLAT, from, PAGE_KEYS, true);
			return;
		}
		g_free(from);
		from = end;
	}
}
