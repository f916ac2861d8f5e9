#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

static const struct command *const commands[] = {
	&mount_command, &sync_command, &umount_command, &stats_command, &ls_command,
};

static void print_overview(FILE *stream)
{
	fprintf(stream, "Usage: agentfs COMMAND [OPTION...]\n\n"
			"Workspaces for agents, kept in an S3 bucket or a local directory.\n\nCommands:\n");
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(stream, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
	fprintf(stream, "\nSee 'agentfs COMMAND --help' for its options, and 'agentfs --version'.\n");
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (g_str_equal(commands[i]->name, name))
			return commands[i];
	return NULL;
}

static int run_command(struct invocation *invocation, const char *name)
{
	const struct command *command = find_command(name);
	g_autofree char *title = g_strconcat("agentfs ", name, NULL);
	struct afs_error err;

	if (!command) {
		afs_error_set(&err, EINVAL, 0, "unknown command '%s'", name);
		return report_usage(&err, "agentfs", EXIT_USAGE);
	}
	if (invocation->help) {
		print_help(title, command);
		return EXIT_SUCCESS;
	}
	if (invocation_check(invocation, command, &err) < 0)
		return report_usage(&err, title, EXIT_USAGE);
	return command->run(invocation);
}

static int run(int argc, char **argv)
{
	AUTO_INVOCATION invocation = { 0 };
	struct afs_error err;

	if (invocation_parse(&invocation, argc, argv, ~(unsigned)SCOPE_HELPER, &err) < 0)
		return report_usage(&err, "agentfs [COMMAND]", EXIT_USAGE);
	if (invocation.version) {
		print_version();
		return EXIT_SUCCESS;
	}
	if (invocation.operands->len > 0 && g_str_equal(invocation.operands->pdata[0], "help")) {
		g_ptr_array_remove_index(invocation.operands, 0);
		invocation.help = true;
	}
	if (invocation.operands->len == 0) {
		print_overview(invocation.help ? stdout : stderr);
		return invocation.help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	return run_command(&invocation, g_ptr_array_steal_index(invocation.operands, 0));
}

int main(int argc, char **argv)
{
	return finish_output(run(argc, argv));
}
