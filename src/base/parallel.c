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

int afs_parallel(size_t count, unsigned width, afs_task task, void *arg, struct afs_error *err)
{
	struct run run = { .task = task, .arg = arg, .count = count, .err = err };
	g_autoptr(GPtrArray) threads = g_ptr_array_new();

	for (size_t i = 1; afs_system.threaded && i < MIN(count, width); i++)
		g_ptr_array_add(threads, g_thread_new("afs-task", work, &run));
	work(&run);
	for (guint i = 0; i < threads->len; i++)
		g_thread_join(threads->pdata[i]);
	return run.failed ? afs_error_result(err) : 0;
}
