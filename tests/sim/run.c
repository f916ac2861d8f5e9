#include "run.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host.h"
#include "scheduler.h"

static const struct {
	const char *name;
	unsigned commonest, rarest; /* once in so many chances */
} faults[SIM_FAULTS] = {
	[SIM_FAILED_REQUEST] = { "fault: failed request", 5, 60 },
	[SIM_OUTAGE] = { "fault: outage", 10, 60 },
	[SIM_LOST_REPLY] = { "fault: lost reply", 4, 40 },
	[SIM_LATE_PUT] = { "fault: late PUT", 2, 12 },
	[SIM_LATE_DELETE] = { "fault: late DELETE", 2, 12 },
	[SIM_BROKEN_LISTING] = { "fault: listing broke off", 4, 40 },
	[SIM_SHORT_LISTING] = { "fault: listing silently short", 2, 10 },
	[SIM_PAUSE] = { "fault: pause", 8, 80 },
	[SIM_KILL] = { "fault: daemon killed", 30, 200 },
	[SIM_POWER_CUT] = { "fault: power cut", 20, 120 },
	[SIM_HOST_LOSS] = { "fault: host lost", 100, 600 },
	[SIM_DAMAGE] = { "fault: damaged object", 3, 20 },
};

static struct {
	uint64_t state, fingerprint;
	unsigned odds[SIM_FAULTS]; /* 0: never */
	bool calm;
	char verdict[128];
} run;

static GHashTable *counts;
bool sim_verbose;

/* SplitMix64. */
uint64_t sim_random(void)
{
	uint64_t value = run.state += 0x9e3779b97f4a7c15;

	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
	value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
	return value ^ (value >> 31);
}

static void print_verdict(int signal_number G_GNUC_UNUSED)
{
	G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, run.verdict, strlen(run.verdict));
}

void sim_run_begin(uint64_t seed, bool verbose)
{
	/* A failed assertion or a sanitizer's report needs its seed too. */
	struct sigaction on_abort = { .sa_handler = print_verdict, .sa_flags = SA_RESETHAND };

	sigaction(SIGABRT, &on_abort, NULL);
#ifndef __SANITIZE_ADDRESS__
	sigaction(SIGSEGV, &on_abort, NULL);
#endif
	memset(&run, 0, sizeof(run));
	snprintf(run.verdict, sizeof(run.verdict),
		 "seed %" PRIu64 " failed; to replay it: tests/sim/simulate --trace --seed %" PRIu64 "\n",
		 seed, seed);
	sim_verbose = verbose;
	run.state = seed;
	run.state = sim_random();
	for (int i = 0; i < SIM_FAULTS; i++)
		if (sim_one_in(i == SIM_DAMAGE || i == SIM_SHORT_LISTING ? 6 : 2))
			run.odds[i] = faults[i].commonest + sim_below(faults[i].rarest - faults[i].commonest);
}

void sim_mix(uint64_t value)
{
	run.fingerprint = (run.fingerprint ^ value) * 0x100000001b3;
}

uint64_t sim_run_fingerprint(void)
{
	return run.fingerprint ^ run.state;
}

bool sim_suffers(enum sim_fault fault)
{
	return run.odds[fault];
}

bool sim_strikes(enum sim_fault fault)
{
	if (run.calm || !run.odds[fault] || !sim_one_in(run.odds[fault]))
		return false;
	sim_count(faults[fault].name);
	return true;
}

void sim_calm(void)
{
	sim_trace("the faults end");
	run.calm = true;
}

static void print_line(const char *format, va_list args) G_GNUC_PRINTF(1, 0);
static void print_line(const char *format, va_list args)
{
	g_autofree char *line = g_strdup_vprintf(format, args);

	fprintf(stderr, "%10.3f %-12s %s\n", (double)sim_now_ms() / 1000, sim_actor_name(), line);
}

void sim_print(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(format, args);
	va_end(args);
}

/* The linker sends the workspace's afs_log() here. */
void sim_log(const char *format, ...) __asm__("__wrap_afs_log") G_GNUC_PRINTF(1, 2);
void sim_log(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (sim_verbose)
		print_line(format, args);
	va_end(args);
}

void sim_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(format, args);
	va_end(args);
	print_verdict(0);
	sim_hosts_end();
	_exit(1);
}

void sim_count(const char *name)
{
	if (!counts)
		counts = g_hash_table_new(g_str_hash, g_str_equal);
	sim_trace("%s", name);
	g_hash_table_insert(counts, (char *)name,
			    GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(counts, name)) + 1));
}

void sim_print_counts(void)
{
	g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(counts), (GCompareFunc)strcmp);

	for (GList *name = names; name; name = name->next)
		printf("%10zu %s\n", GPOINTER_TO_SIZE(g_hash_table_lookup(counts, name->data)),
		       (char *)name->data);
}
