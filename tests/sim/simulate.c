/* Runs the real workspace code through seeded histories of faults. See docs/testing.md. */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>

#include "actors.h"
#include "ledger.h"
#include "losses.h"
#include "model.h"
#include "store.h"
#include "sweeps.h"
#include "workspace/checkpoint.h"
#include "workspace/commit.h"

#define REPEAT_EVERY 64

#ifdef __SANITIZE_ADDRESS__
/* So that a report ends in the handler that names the seed. */
const char *sim_asan_options(void) __asm__("__asan_default_options");
const char *sim_asan_options(void)
{
	return "abort_on_error=1";
}
#endif

static uint64_t run_seed(uint64_t seed, bool trace)
{
	sim_run_begin(seed, trace);
	sim_scheduler_begin();
	sim_model_begin();
	sim_store_begin();
	sim_ledger_begin();
	sim_hosts_begin();
	afs_leaf_bytes = 128 << sim_below(4);
	afs_delta_bytes = 256 << sim_below(4);

	sim_cast();
	sim_schedule();

	sim_calm();
	sim_store_heal();
	sim_cast_recovery();
	sim_schedule();
	sim_check_nothing_lost();
	sim_ledger_check_history();

	sim_spawn("last sweep", 0, sim_act_to_expire_all, NULL);
	sim_schedule();
	sim_hosts_end();
	return sim_run_fingerprint();
}

int main(int argc, char **argv)
{
	gint64 first = 1, count = 0;
	gboolean trace = FALSE;
	const GOptionEntry options[] = {
		{ "seed", 0, 0, G_OPTION_ARG_INT64, &first, "The first seed (1)", "N" },
		{ "count", 0, 0, G_OPTION_ARG_INT64, &count, "How many seeds (300, or 1 with --trace)", "N" },
		{ "trace", 0, 0, G_OPTION_ARG_NONE, &trace, "Print each request, operation and fault", NULL },
		{ 0 },
	};
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_autoptr(GError) error = NULL;

	g_option_context_add_main_entries(context, options, NULL);
	if (!g_option_context_parse(context, &argc, &argv, &error) || argc > 1 || first < 0 || count < 0) {
		fprintf(stderr, "%s\n",
			error ? error->message : "usage: simulate [--seed N] [--count N] [--trace]");
		return 2;
	}
	if (!count)
		count = trace ? 1 : 300;
	/* Or each commit's buffers would be mapped and unmapped. */
	mallopt(M_MMAP_THRESHOLD, 16 * AFS_MIB);
	mallopt(M_TRIM_THRESHOLD, 64 * AFS_MIB);

	for (uint64_t seed = first; seed < (uint64_t)first + count; seed++) {
		uint64_t fingerprint = run_seed(seed, trace);

		if (seed % REPEAT_EVERY == 0)
			sim_require(run_seed(seed, false) == fingerprint, "a second run went another way");
	}
	sim_print_counts();
	printf("%" PRId64 " seeds passed\n", (int64_t)count);
	return 0;
}
