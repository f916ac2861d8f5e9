#include "base/parallel.h"

#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/system.h"

struct run {
	afs_task task;
	void *arg;
	size_t count;
	atomic_size_t next;
	atomic_bool failed;
	struct afs_error *err; /* written by the thread that sets failed */
};

static void *work(void *arg)
{
	struct run *run = arg;
	struct afs_error err;

	for (size_t index; !run->failed && (index = run->next++) < run->count;)
		if (run->task(run->arg, index, &err) < 0 && !atomic_exchange(&run->failed, true))
			*run->err = err;
	return NULL;
}

/* Without threads, any of the tasks that threads would have under way may be the next to run. */
static int run_shuffled(size_t count, unsigned width, afs_task task, void *arg, struct afs_error *err)
{
	g_autoptr(GArray) ready = g_array_new(FALSE, FALSE, sizeof(size_t));

	for (size_t next = 0, done = 0; done < count; done++) {
		struct afs_error failure;
		uint32_t pick = 0;

		for (; next < count && ready->len < MAX(width, 1); next++)
			g_array_append_val(ready, next);
		if (ready->len > 1) {
			afs_system.random(&pick, sizeof(pick));
			pick %= ready->len;
		}
		if (task(arg, g_array_index(ready, size_t, pick), &failure) < 0) {
			*err = failure;
			return afs_error_result(err);
		}
		g_array_remove_index_fast(ready, pick);
	}
	return 0;
}

int afs_parallel(size_t count, unsigned width, afs_task task, void *arg, struct afs_error *err)
{
	if (!afs_system.threaded)
		return run_shuffled(count, width, task, arg, err);

	struct run run = { .task = task, .arg = arg, .count = count, .err = err };
	g_autoptr(GPtrArray) threads = g_ptr_array_new();

	for (size_t i = 1; i < MIN(count, width); i++)
		g_ptr_array_add(threads, afs_thread_start("afs-task", work, &run));
	work(&run);
	for (guint i = 0; i < threads->len; i++)
		g_thread_join(threads->pdata[i]);
	return run.failed ? afs_error_result(err) : 0;
}

_Thread_local void (*afs_before_spawn)(void);

GThread *afs_thread_start(const char *name, GThreadFunc run, void *arg)
{
	if (afs_before_spawn)
		afs_before_spawn();
	return g_thread_new(name, run, arg);
}

void afs_pool_push(GThreadPool *pool, void *item)
{
	if (afs_before_spawn)
		afs_before_spawn();
	g_thread_pool_push(pool, item, NULL);
}
