/* mount.agentfs, which mount(8) runs for the type agentfs. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>

#include "mount.h"

#define TITLE "mount.agentfs"

/* mount(8)'s exit statuses. */
enum {
	MOUNT_USAGE = 1,
	MOUNT_SYSTEM_ERROR = 2,
	MOUNT_FAILURE = 32,
};

static bool sloppy, fake, ignored;
static const char *mount_namespace, *ignored_value;

static const struct command_option options[] = {
	{ NULL, 's', NULL, "skip unknown options in -o", .flag = &sloppy },
	{ NULL, 'f', NULL, "check the arguments and mount nothing", .flag = &fake },
	{ NULL, 'N', "FILE", "mount in that mount namespace", .text = &mount_namespace },
	{ NULL, 'n', NULL, "ignored", .flag = &ignored },
	{ NULL, 'v', NULL, "ignored", .flag = &ignored },
	{ NULL, 't', "TYPE", "ignored", .text = &ignored_value },
	{ 0 },
};

static int enter_namespace(const char *path, struct afs_error *err)
{
	AFS_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || setns(fd, CLONE_NEWNS) < 0)
		return afs_fail_errno(err, "enter the mount namespace %s", path);
	return 0;
}

int main(int argc, char **argv)
{
	AUTO_INVOCATION invocation = { 0 };
	struct command command = mount_command;
	struct afs_error err;

	command.options = options;
	command.sloppy = &sloppy;
	if (invocation_parse(&invocation, argc, argv, &command, &err) < 0)
		return report_usage(&err, TITLE, MOUNT_USAGE);
	if (invocation.help || invocation.version) {
		if (invocation.help)
			print_help(TITLE, &command);
		else
			print_version();
		return finish_output(EXIT_SUCCESS);
	}
	if (invocation_check(&invocation, &err) < 0)
		return report_usage(&err, TITLE, MOUNT_USAGE);
	if (mount_namespace && enter_namespace(mount_namespace, &err) < 0)
		return report_error(&err, MOUNT_SYSTEM_ERROR);
	return run_mount(&invocation, &(struct mount_manners){ false, MOUNT_USAGE, MOUNT_FAILURE, fake });
}
