#include <limits.h>
#include <sched.h>

#include "base/parallel.h"
#include "fs/escort.h"
#include "store_support.h"

#define PATIENCE_US (30 * G_TIME_SPAN_SECOND)

static struct afs_cpus cpus;
static cpu_set_t usual_cpus;

static bool is_as_usual(void)
{
	cpu_set_t now;

	return sched_getscheduler(0) == SCHED_OTHER && sched_getaffinity(0, sizeof(now), &now) == 0 &&
	       CPU_EQUAL(&now, &usual_cpus);
}

/* This thread is both the loop and its caller. */
static struct afs_escort *start_escort(void **state)
{
	int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
	struct afs_escort *escort = *state = afs_escort_new(&cpus);

	if (!escort)
		skip();
	while (sched_getscheduler(0) != SCHED_IDLE) {
		assert_true(g_get_monotonic_time() < deadline_us);
		afs_escort_note(escort, gettid());
	}
	return escort;
}

static int end_escort(void **state)
{
	afs_escort_end(*state);
	afs_escort_free(*state);
	return is_as_usual() ? 0 : -1;
}

static void test_the_guard_restores_a_loop_that_makes_no_progress(void **state)
{
	int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;

	start_escort(state);
	while (!is_as_usual())
		assert_true(g_get_monotonic_time() < deadline_us);
}

static void test_a_second_caller_ends_it(void **state)
{
	afs_escort_note(start_escort(state), getppid());
	assert_true(is_as_usual());
}

static void *look_at_self(void *as_usual)
{
	*(bool *)as_usual = is_as_usual();
	return NULL;
}

static void test_a_new_thread_does_not_inherit_it(void **state)
{
	bool as_usual = false;

	start_escort(state);
	g_thread_join(afs_thread_start("child", look_at_self, &as_usual));
	assert_true(as_usual);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_the_guard_restores_a_loop_that_makes_no_progress, end_escort),
		cmocka_unit_test_teardown(test_a_second_caller_ends_it, end_escort),
		cmocka_unit_test_teardown(test_a_new_thread_does_not_inherit_it, end_escort),
	};

	sched_getaffinity(0, sizeof(usual_cpus), &usual_cpus);
	afs_cpus_open(&cpus);
	cpus.online = INT_MAX; /* whatever else is running */
	return cmocka_run_group_tests(tests, NULL, NULL);
}
