/* The life cycle, the problems, and publishing in the background. */
#include <stdlib.h>

#include "base/log.h"
#include "base/parallel.h"
#include "transfer/plain_internal.h"

/* Between passes, so that a stream of commits does not cost a walk of output/ each. */
#define PAUSE_MS 1000
#define RETRY_MS 10000

struct afs_plain *afs_plain_new(struct afs_store *store, const char *session)
{
	struct afs_plain *plain = g_new0(struct afs_plain, 1);

	plain->store = store;
	plain->prefix = g_strconcat(session, "/", NULL);
	g_mutex_init(&plain->turn);
	g_mutex_init(&plain->lock);
	g_cond_init(&plain->wake);
	for (int side = 0; side < AFS_PLAIN_SIDES; side++)
		plain->problems[side] = afs_plain_problems_new();
	return plain;
}

void afs_plain_attach(struct afs_plain *plain, struct afs_workspace *ws)
{
	plain->ws = ws;
}

void afs_plain_free(struct afs_plain *plain)
{
	if (!plain)
		return;
	afs_plain_stop(plain);
	g_clear_pointer(&plain->early.thread, g_thread_join);
	g_clear_pointer(&plain->early.objects, g_hash_table_unref);
	afs_workspace_free(plain->origin);
	for (int side = 0; side < AFS_PLAIN_SIDES; side++)
		g_ptr_array_unref(plain->problems[side]);
	g_cond_clear(&plain->wake);
	g_mutex_clear(&plain->lock);
	g_mutex_clear(&plain->turn);
	g_free(plain->prefix);
	g_free(plain);
}

bool afs_plain_is_general(int rc)
{
	return rc == -EAGAIN || rc == -ETIMEDOUT || rc == -EINTR || rc == -ECANCELED || rc == -ENXIO ||
	       rc == -EROFS;
}

static void problem_free(void *arg)
{
	struct afs_plain_problem *problem = arg;

	g_free(problem->path);
	g_free(problem->reason);
	g_free(problem);
}

GPtrArray *afs_plain_problems_new(void)
{
	return g_ptr_array_new_with_free_func(problem_free);
}

void afs_plain_problem_add(struct afs_plain *plain, GPtrArray *problems, const char *path, uint64_t stamp,
			   const char *reason)
{
	struct afs_plain_problem problem = { g_strdup(path), g_strdup(reason), stamp };
	AFS_LOCKED(&plain->lock);

	g_ptr_array_add(problems, g_memdup2(&problem, sizeof(problem)));
}

static int compare_problems(const void *a, const void *b)
{
	return strcmp((*(struct afs_plain_problem *const *)a)->path,
		      (*(struct afs_plain_problem *const *)b)->path);
}

const struct afs_plain_problem *afs_plain_problem_find(const GPtrArray *sorted, const char *path)
{
	const struct afs_plain_problem *wanted = &(struct afs_plain_problem){ .path = (char *)path };
	void **found =
		sorted->len ? bsearch(&wanted, sorted->pdata, sorted->len, sizeof(void *), compare_problems)
			    : NULL;

	return found ? *found : NULL;
}

void afs_plain_problems_set(struct afs_plain *plain, enum afs_plain_side side, GPtrArray *problems)
{
	g_ptr_array_sort(problems, compare_problems);

	AFS_LOCKED(&plain->lock);

	g_ptr_array_unref(plain->problems[side]);
	plain->problems[side] = g_ptr_array_ref(problems);
}

GPtrArray *afs_plain_problems(struct afs_plain *plain, enum afs_plain_side side)
{
	AFS_LOCKED(&plain->lock);

	return g_ptr_array_ref(plain->problems[side]);
}

int afs_plain_check(struct afs_plain *plain, enum afs_plain_side side, struct afs_error *err)
{
	g_autoptr(GPtrArray) problems = afs_plain_problems(plain, side);

	if (!problems->len)
		return 0;

	const struct afs_plain_problem *first = problems->pdata[0];
	const char *undone = side == AFS_PLAIN_INPUTS ? "taken in" : "published";
	g_autofree char *more =
		problems->len > 1 ? g_strdup_printf(" and %u more", problems->len - 1) : g_strdup("");

	if (!*first->path)
		return afs_fail(err, EBADMSG, "%s NOT %s: %s",
				side == AFS_PLAIN_INPUTS ? "inputs were" : AFS_OUTPUT_PREFIX " was", undone,
				first->reason);
	return afs_fail(err, EBADMSG, "NOT %s: %.200s (%s)%s", undone, first->path, first->reason, more);
}

static bool is_stopping(void *plain)
{
	return ((struct afs_plain *)plain)->stopping;
}

/* False when it is time to stop. */
static bool await_work(struct afs_plain *plain, int64_t pause_ms, bool work_left)
{
	int64_t until_us = g_get_monotonic_time() + pause_ms * 1000;
	AFS_LOCKED(&plain->lock);

	while (!plain->stopping && !plain->committed && !work_left)
		g_cond_wait(&plain->wake, &plain->lock);
	while (!plain->stopping && g_cond_wait_until(&plain->wake, &plain->lock, until_us))
		continue;
	plain->committed = false;
	return !plain->stopping;
}

static void *publish_in_background(void *arg)
{
	struct afs_plain *plain = arg;
	struct afs_error logged = { 0 };
	int rc;

	do {
		struct afs_call call = { .may_wait = true, .abandoned = is_stopping, .arg = plain };
		struct afs_error err = { 0 };

		rc = afs_plain_publish_settled(plain, &call);
		if (!plain->stopping && afs_plain_check(plain, AFS_PLAIN_OUTPUT, &err) < 0 &&
		    !g_str_equal(err.msg, logged.msg))
			afs_log("%s", err.msg);
		logged = err;
	} while (!afs_workspace_status(plain->ws).displaced &&
		 await_work(plain, rc < 0 ? RETRY_MS : PAUSE_MS, rc != 0));
	return NULL;
}

void afs_plain_start(struct afs_plain *plain)
{
	plain->thread = afs_thread_start("afs-publisher", publish_in_background, plain);
}

void afs_plain_on_commit(void *arg)
{
	struct afs_plain *plain = arg;
	AFS_LOCKED(&plain->lock);

	if (!plain->committed)
		g_cond_signal(&plain->wake);
	plain->committed = true;
}

void afs_plain_stop(struct afs_plain *plain)
{
	g_mutex_lock(&plain->lock);
	plain->stopping = true;
	g_cond_signal(&plain->wake);
	g_mutex_unlock(&plain->lock);
	g_clear_pointer(&plain->thread, g_thread_join);
}
