/* agentfs. Loading the store's libraries takes longer than a command in a sandbox does, so this program has
 * none of them. It runs what it can, and leaves the rest to agentfs-main. */
#include <stdlib.h>

#include "base/program.h"
#include "sandbox_exec.h"
#include "sandbox_options.h"

/* clang-format off */
static const struct command *const commands[] = {
	&sandbox_exec_command,
	&sandbox_ps_command,
	&sandbox_cp_command,
	&sandbox_logs_command,
	&sandbox_ls_command,
	&sandbox_inspect_command,
	&sandbox_stats_command,
	&sandbox_pause_command,
	&sandbox_resume_command,
	&sandbox_rm_command,
};
/* clang-format on */

int main(int argc, char **argv)
{
	const struct command *command = find_command(commands, G_N_ELEMENTS(commands), argc, argv);
	struct afs_error err;

	if (command)
		return finish_output(run_command(command, argc, argv));

	g_autofree char *path = afs_program_path("agentfs-main");

	execv(path, argv);
	afs_error_set(&err, errno, 1, "the installation is incomplete: cannot run %s", path);
	return report_error(&err, EXIT_FAILURE);
}
