/* mount.agentfs, which mount(8) runs for the type agentfs. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>

#include "goofys.h"
#include "mount.h"

#define TITLE "mount.agentfs"

/* mount(8)'s exit statuses. */
enum {
	MOUNT_USAGE = 1,
	MOUNT_SYSTEM_ERROR = 2,
	MOUNT_FAILURE = 32,
};

static bool sloppy, fake, goofys, ignored;
static const char *mount_namespace, *ignored_value;

static const struct command_option options[] = {
	{ "goofys", 0, NULL, "take goofys's options and its BUCKET[:PREFIX]", .flag = &goofys },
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

static int refuse_goofys_words(const struct invocation *invocation, struct afs_error *err)
{
	const char *source = invocation->operands->pdata[0];

	if (!strstr(source, "://") && strchr(source, ':') && !strchr(source, '@'))
		return afs_fail(
			err, EINVAL,
			"for BUCKET:PREFIX add --goofys (in fstab, goofys), or write s3://BUCKET/PREFIX");
	return 0;
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
	g_auto(GStrv) words = NULL;
	g_autofree char *url = NULL;
	AUTO_INVOCATION invocation = { 0 };
	struct command command = mount_command;
	struct afs_error err;

	command.options = options;
	command.sloppy = &sloppy;
	if (goofys_translate(argv, &words, &err) < 0 ||
	    invocation_parse(&invocation, (int)g_strv_length(words), words, &command, &err) < 0)
		return report_usage(&err, TITLE, MOUNT_USAGE);
	if (invocation.help || invocation.version) {
		if (invocation.help)
			print_help(TITLE, &command);
		else
			print_version();
		return finish_output(EXIT_SUCCESS);
	}
	if (invocation_check(&invocation, &err) < 0 ||
	    (!goofys && refuse_goofys_words(&invocation, &err) < 0))
		return report_usage(&err, TITLE, MOUNT_USAGE);
	if (goofys)
		invocation.operands->pdata[0] = url = goofys_source_to_url(invocation.operands->pdata[0]);
	if (mount_namespace && enter_namespace(mount_namespace, &err) < 0)
		return report_error(&err, MOUNT_SYSTEM_ERROR);
	return run_mount(&invocation, &(struct mount_manners){ false, MOUNT_USAGE, MOUNT_FAILURE, fake });
}
