/* agentfs-main, which has every command. */
#include <stdio.h>
#include <stdlib.h>

#include "sandbox_exec.h"
#include "sandbox_options.h"

extern const struct command diff_command;
extern const struct command doctor_command;
extern const struct command sweep_command;
extern const struct command export_command, cat_command;
extern const struct command drain_command, fsck_command, status_command;
extern const struct command import_command;
extern const struct command ls_command;
extern const struct command locks_command;
extern const struct command run_once_command, sandbox_create_command, sandbox_clone_command,
	sandbox_update_command;
extern const struct command refresh_command;
extern const struct command proxy_command;
extern const struct command pod_sidecar_command, pod_ready_command, pod_attach_command, pod_node_command,
	pod_request_command;
extern const struct command metrics_command;
extern const struct command serve_command, mcp_command;
extern const struct command protocol_show_command, protocol_check_command, protocol_pin_command;
extern const struct command log_command, snapshot_command, fork_command, rollback_command;
extern const struct command keep_command, rm_command;
extern const struct command sync_command, umount_command, stats_command;

/* clang-format off */
static const struct command *const commands[] = {
	&mount_command,
	&sync_command,
	&umount_command,
	&stats_command,
	&status_command,
	&metrics_command,
	&drain_command,
	&fsck_command,
	&ls_command,
	&keep_command,
	&rm_command,
	&doctor_command,
	&sweep_command,
	&export_command,
	&cat_command,
	&diff_command,
	&import_command,
	&refresh_command,
	&locks_command,
	&log_command,
	&snapshot_command,
	&fork_command,
	&rollback_command,
	&run_once_command,
	&sandbox_create_command,
	&sandbox_exec_command,
	&sandbox_ps_command,
	&sandbox_cp_command,
	&sandbox_logs_command,
	&sandbox_ls_command,
	&sandbox_inspect_command,
	&sandbox_stats_command,
	&sandbox_update_command,
	&sandbox_clone_command,
	&sandbox_pause_command,
	&sandbox_resume_command,
	&sandbox_rm_command,
	&proxy_command,
	&pod_sidecar_command,
	&pod_ready_command,
	&pod_attach_command,
	&pod_node_command,
	&pod_request_command,
	&serve_command,
	&mcp_command,
	&protocol_show_command,
	&protocol_check_command,
	&protocol_pin_command,
};
/* clang-format on */

static void print_overview(FILE *stream, const char *prefix)
{
	fprintf(stream, "Usage: agentfs COMMAND [OPTION...]\n\n"
			"Workspaces for agents, kept in an S3 bucket or a local directory.\n\nCommands:\n");
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (g_str_has_prefix(commands[i]->name, prefix))
			fprintf(stream, "  %-15s  %s\n", commands[i]->name, commands[i]->summary);
	fprintf(stream, "\nSee 'agentfs COMMAND --help' for its options, and 'agentfs --version'.\n");
}

static int show_group(const char *name, bool help)
{
	print_overview(help ? stdout : stderr, name);
	return help ? EXIT_SUCCESS : EXIT_USAGE;
}

static int refuse_name(const char *name, bool help, int argc, char **argv)
{
	struct afs_error err;

	/* A real command is missed only when one of the options before it is another command's. */
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (g_str_equal(commands[i]->name, name))
			return run_command(commands[i], argc, argv);
	if (g_str_equal(name, "sandbox") || g_str_equal(name, "protocol") || g_str_equal(name, "pod"))
		return show_group(name, help);
	afs_error_set(&err, EINVAL, 0, "unknown command '%s'", name);
	return report_usage(&err, "agentfs", EXIT_USAGE);
}

static int run_without_command(int argc, char **argv)
{
	static const struct command any = { .scopes = ~0U };
	AUTO_INVOCATION invocation = { 0 };
	struct afs_error err;
	int rc = invocation_parse(&invocation, argc, argv, &any, &err);

	invocation_take_name(&invocation, "");
	if (invocation.version) {
		print_version();
		return EXIT_SUCCESS;
	}
	if (invocation.operands->len > 0)
		return refuse_name(invocation.operands->pdata[0], invocation.help, argc, argv);
	if (rc < 0)
		return report_usage(&err, "agentfs [COMMAND]", EXIT_USAGE);
	print_overview(invocation.help ? stdout : stderr, "");
	return invocation.help ? EXIT_SUCCESS : EXIT_USAGE;
}

int main(int argc, char **argv)
{
	const struct command *command = find_command(commands, G_N_ELEMENTS(commands), argc, argv);

	return finish_output(command ? run_command(command, argc, argv) : run_without_command(argc, argv));
}
