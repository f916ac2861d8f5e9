#include "fs/spin.h"
#include "store_support.h"

enum {
	WAITS = 1000,
	WAIT_US = 1000,
};

/* The first `length` waits of every `period`. */
struct pattern {
	int length, period;
};

static const struct spin_case {
	const char *name;
	struct pattern found, busy;
	int polls_min, polls_max;
} spin_cases[] = {
	{ "steady work", { 1, 1 }, { 0, 1 }, WAITS, WAITS },
	{ "work with pauses", { 3, 5 }, { 0, 1 }, WAITS, WAITS },
	{ "a CPU taken now and then", { 1, 1 }, { 4, 20 }, WAITS, WAITS },
	{ "requests that come late", { 0, 1 }, { 0, 1 }, 10, 30 },
	{ "busy CPUs", { 1, 1 }, { 1, 1 }, 0, 10 },
};

static bool read_flag(void *flag)
{
	return *(bool *)flag;
}

static int count_polls(struct afs_spin *spin, int64_t start_us, const struct spin_case *c)
{
	int polls = 0;

	for (int i = 0; i < WAITS; i++) {
		bool busy = i % c->busy.period < c->busy.length;

		if (afs_spin_begin(spin, start_us + (int64_t)i * WAIT_US, read_flag, &busy)) {
			afs_spin_end(spin, i % c->found.period < c->found.length);
			polls++;
		}
	}
	return polls;
}

static void test_spin(void **state)
{
	const struct spin_case *c = *state;
	struct afs_spin spin = { 0 };

	assert_in_range(count_polls(&spin, 0, c), c->polls_min, c->polls_max);
	/* Whatever came before, steady work soon brings polling back. */
	assert_in_range(count_polls(&spin, (int64_t)WAITS * WAIT_US, &spin_cases[0]), WAITS - 80, WAITS);
}

int main(void)
{
	return RUN_ROWS(spin_cases, test_spin);
}
