/* One seed's run: its randomness, its rates of faults, its trace and its verdict. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Each seed turns some of these on, at rates of its own. */
enum sim_fault {
	SIM_FAILED_REQUEST,
	SIM_OUTAGE,
	SIM_LOST_REPLY,
	SIM_LATE_PUT,
	SIM_LATE_DELETE,
	SIM_BROKEN_LISTING,
	SIM_SHORT_LISTING,
	SIM_PAUSE,
	SIM_KILL,
	SIM_POWER_CUT,
	SIM_HOST_LOSS,
	SIM_DAMAGE,
	SIM_FAULTS
};

void sim_run_begin(uint64_t seed, bool verbose);
/* Covers all that was traced and drawn, so two runs that agree on it went the same way. */
uint64_t sim_run_fingerprint(void);

uint64_t sim_random(void);
static inline unsigned sim_below(unsigned bound)
{
	return (unsigned)(sim_random() % bound);
}
static inline bool sim_one_in(unsigned count)
{
	return sim_below(count) == 0;
}

/* Whether the fault happens now. */
bool sim_strikes(enum sim_fault fault);
/* Whether it can happen in this run, or has. */
bool sim_suffers(enum sim_fault fault);
/* No fault strikes from now on. */
void sim_calm(void);

extern bool sim_verbose;
void sim_print(const char *format, ...) G_GNUC_PRINTF(1, 2);
#define sim_trace(...) (sim_verbose ? sim_print(__VA_ARGS__) : (void)0)
void sim_mix(uint64_t value);

/* Counts an event over all seeds, to show what they reached. name is a literal. */
void sim_count(const char *name);
void sim_print_counts(void);

G_NORETURN void sim_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);
#define sim_require(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))
