#include "scheduler.h"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include "base/bytes.h"
#include "base/system.h"
#include "model.h"

#define STACK_BYTES (256 * AFS_KIB)
#define SLEEPS_MAX 100000
#define PARKED INT64_MAX
#define START_SECONDS 1800000000

struct coroutine {
	struct sim_actor actor;
	const char *name;
	unsigned number;
	void (*act)(void *arg); /* NULL once it has returned */
	void *arg;
	int64_t due_ms;
	ucontext_t context;
	const void *stack;
	size_t stack_bytes;
};

static struct coroutine scheduler = { .name = "main" }, *current = &scheduler;
static GQueue waiting; /* soonest first */
static GQueue spare;   /* finished, and kept for their stacks */
static int64_t now_ms;
static unsigned spawned, sleeps;

/* AddressSanitizer must be told of each change of stack. */
static void arrive(G_GNUC_UNUSED void *fake_stack)
{
#ifdef __SANITIZE_ADDRESS__
	bool from_scheduler = current != &scheduler;

	__sanitizer_finish_switch_fiber(fake_stack, from_scheduler ? &scheduler.stack : NULL,
					from_scheduler ? &scheduler.stack_bytes : NULL);
#endif
}

static void switch_to(struct coroutine *next)
{
	struct coroutine *from = current;
	void *fake_stack = NULL;

#ifdef __SANITIZE_ADDRESS__
	__sanitizer_start_switch_fiber(&fake_stack, next->stack, next->stack_bytes);
#endif
	current = next;
	swapcontext(&from->context, &next->context);
	arrive(fake_stack);
}

static void act_for_ever(void)
{
	arrive(NULL);
	for (;;) {
		current->act(current->arg);
		g_queue_push_head(&spare, current);
		switch_to(&scheduler);
	}
}

static struct coroutine *coroutine_new(void)
{
	struct coroutine *volatile coroutine = g_new0(struct coroutine, 1);

	getcontext(&coroutine->context);
	coroutine->stack = coroutine->context.uc_stack.ss_sp = g_malloc(STACK_BYTES);
	coroutine->stack_bytes = coroutine->context.uc_stack.ss_size = STACK_BYTES;
	makecontext(&coroutine->context, act_for_ever, 0);
	return coroutine;
}

static int compare_due(const void *left, const void *right, void *arg G_GNUC_UNUSED)
{
	const struct coroutine *a = left, *b = right;

	return (a->due_ms > b->due_ms) - (a->due_ms < b->due_ms);
}

static void enqueue(struct coroutine *coroutine, int64_t due_ms)
{
	coroutine->due_ms = due_ms;
	g_queue_insert_sorted(&waiting, coroutine, compare_due, NULL);
}

void sim_spawn(const char *name, int64_t delay_ms, void (*act)(void *arg), void *arg)
{
	struct coroutine *coroutine = spare.length ? g_queue_pop_head(&spare) : coroutine_new();

	coroutine->actor = (struct sim_actor){ 0 };
	coroutine->name = name;
	coroutine->number = ++spawned;
	coroutine->act = act;
	coroutine->arg = arg;
	enqueue(coroutine, now_ms + delay_ms);
}

void sim_schedule(void)
{
	for (struct coroutine *next; (next = g_queue_pop_head(&waiting));) {
		sim_require(next->due_ms != PARKED, "%s %u waits for ever", next->name, next->number);
		now_ms = next->due_ms;
		switch_to(next);
	}
}

void sim_sleep(int64_t ms)
{
	const struct coroutine *next = g_queue_peek_head(&waiting);

	sim_require(++sleeps < SLEEPS_MAX, "the run does not end");
	if (!next || next->due_ms > now_ms + ms) {
		now_ms += ms;
		return;
	}
	enqueue(current, now_ms + ms);
	switch_to(&scheduler);
}

void sim_park(struct sim_actor **slot)
{
	*slot = &current->actor;
	enqueue(current, PARKED);
	switch_to(&scheduler);
}

void sim_wake(struct sim_actor **slot)
{
	struct coroutine *parked = (struct coroutine *)g_steal_pointer(slot);

	if (parked && g_queue_remove(&waiting, parked))
		enqueue(parked, now_ms);
}

struct sim_actor *sim_self(void)
{
	return &current->actor;
}

const char *sim_actor_name(void)
{
	static char name[32];

	g_snprintf(name, sizeof(name), "%s %u", current->name, current->number);
	return name;
}

int64_t sim_now_ms(void)
{
	return now_ms;
}

int64_t sim_span_ms(unsigned bits)
{
	uint64_t bound = (uint64_t)2 << sim_below(bits);

	return (int64_t)(sim_random() % bound);
}

int64_t sim_delay_ms(void)
{
	if (!sim_strikes(SIM_PAUSE))
		return sim_below(20);
	return sim_one_in(8) ? SIM_DAY_MS * sim_below(30) : 100 + sim_span_ms(18);
}

/* Below the millisecond, a change's time is the number of the version that it makes. So a tree says which
 * version it claims to be. */
static struct timespec wall_time(void)
{
	return (struct timespec){ START_SECONDS + now_ms / 1000,
				  now_ms % 1000 * SIM_STAMPS +
					  (current->actor.changing ? sim_next_version() : 0) };
}

/* Any sleep may overrun. Doing so more and more keeps polling cheap while another actor is paused. */
static void nap(int64_t ms)
{
	sim_sleep(ms << MIN(current->actor.naps, 24));
	current->actor.naps++;
}

static void fill_randomly(void *buffer, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = (uint8_t)sim_random();
}

void sim_scheduler_begin(void)
{
	afs_system = (struct afs_system){
		.wall_time = wall_time, .monotonic_ms = sim_now_ms, .sleep_ms = nap, .random = fill_randomly
	};
	now_ms = spawned = sleeps = 0;
}
