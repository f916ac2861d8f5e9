#include <inttypes.h>
#include <stdlib.h>

#include "sandbox/exec/tools.h"
#include "sandbox_exec.h"

static void print_process(const json_t *process)
{
	g_autofree char *memory =
		g_format_size_full(count_of(process, "memory_bytes"), G_FORMAT_SIZE_IEC_UNITS);

	print_line("%7" PRIu64 " %7" PRIu64 " %-5s %7.1fs %10s  %s", count_of(process, "pid"),
		   count_of(process, "parent"), text_of(process, "state"),
		   (double)count_of(process, "cpu_ms") / 1000, memory, text_of(process, "command"));
}

static int run_ps(struct invocation *invocation)
{
	g_autoptr(json_t) processes = NULL;
	g_autofree char *dir = NULL;
	struct afs_error err;

	if (find_sandbox(invocation, invocation->operands->pdata[0], &dir, &err) < 0)
		return report_error(&err, EXIT_USAGE);
	if (afs_exec_list_processes(dir, &processes, &err) < 0)
		return report_error(&err, EXIT_FAILURE);
	if (invocation->json) {
		g_autoptr(json_t) report = json_pack("{s:O}", "processes", processes);

		print_json(report);
		return EXIT_SUCCESS;
	}
	print_line("%7s %7s %-5s %8s %10s  %s", "PID", "PARENT", "STATE", "CPU", "MEMORY", "COMMAND");
	for (size_t i = 0; i < json_array_size(processes); i++)
		print_process(json_array_get(processes, i));
	return EXIT_SUCCESS;
}

const struct command sandbox_ps_command = {
	.name = "sandbox ps",
	.operands = "ID",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "List a sandbox's processes",
	.run = run_ps,
};
