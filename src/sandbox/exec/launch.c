/* From a client's request to the frame that has init start the command. */
#include "base/system.h"
#include "sandbox/exec/command.h"

enum {
	RUNNING_MAX = 128,
	CHANNELS_MAX = 1024, /* with those that only left something running */
};

static int check_room(const struct afs_exec_service *service, struct afs_error *err)
{
	if (service->paused)
		return afs_fail(err, EBUSY, "the sandbox is paused: run 'agentfs sandbox resume %s'",
				service->config.session);
	if (service->running >= RUNNING_MAX)
		return afs_fail(err, EAGAIN, "the sandbox already runs %d commands: wait for one to end",
				RUNNING_MAX);
	if (g_hash_table_size(service->channels) >= CHANNELS_MAX)
		return afs_fail(err, EAGAIN, "%d commands have left processes running: remove the sandbox",
				CHANNELS_MAX);
	return 0;
}

static int record_start(struct afs_exec_command *command, const struct afs_start *start,
			struct afs_error *err)
{
	struct afs_audit *audit = command->service->config.audit;

	for (char *const *variable = start->environment; *variable; variable++)
		afs_audit_learn(audit, *variable);
	return afs_audit_exec_start(audit, command->argv,
				    json_pack("{s:s, s:o, s:s?, s:b}", "id", command->id, "cwd",
					      afs_json_text(command->workdir), "traceparent",
					      command->traceparent, "builtin", command->builtin),
				    err);
}

static void add_variables(GPtrArray *environment, char *const *variables)
{
	for (; variables && *variables; variables++)
		g_ptr_array_add(environment, *variables);
}

static int send_start(struct afs_exec_command *command, struct afs_start start, struct afs_error *err)
{
	struct afs_exec_service *service = command->service;
	g_autofree char *trace = g_strconcat("TRACEPARENT=", command->traceparent, NULL);
	g_autoptr(GPtrArray) environment = g_ptr_array_new();
	uint32_t channel = 0;

	if (start.flags & AFS_START_TERMINAL)
		g_ptr_array_add(environment, "TERM=xterm");
	add_variables(environment, service->config.environment);
	if (command->traceparent)
		g_ptr_array_add(environment, trace);
	add_variables(environment, start.environment);
	g_ptr_array_add(environment, NULL);
	start.environment = (char **)environment->pdata;
	start.workdir = command->workdir;
	while (!channel || g_hash_table_contains(service->channels, GUINT_TO_POINTER(channel)))
		channel = ++service->last_channel & ~AFS_WIRE_CONNECTION;
	if (afs_wire_put_start(&service->init->wire, channel, &start) < 0)
		return afs_fail(err, E2BIG, AFS_EXEC_TOO_LONG);
	afs_link_wake(service->init);
	command->channel = channel;
	g_hash_table_insert(service->channels, GUINT_TO_POINTER(channel), command);
	return 0;
}

static void describe(struct afs_exec_command *command, const struct afs_start *start)
{
	const char *home = command->service->config.workdir;

	/* Ids sort by time. */
	g_snprintf(command->id, sizeof(command->id), "%011" G_GINT64_MODIFIER "x%05x", afs_wall_ms(),
		   (unsigned)(command->service->started & 0xfffff));
	command->builtin = start->flags & AFS_START_BUILTIN;
	/* Looking at the processes is no activity. */
	command->recorded = !command->builtin || !g_str_equal(start->argv[0], "ps");
	/* A read must not wait for the store to take what a background process writes. */
	command->only_looks = command->builtin && g_strv_contains((const char *[]){ "ps", AFS_BUILTIN_READ,
										    AFS_BUILTIN_LIST, NULL },
								  start->argv[0]);
	command->workdir = g_path_is_absolute(start->workdir) ? g_strdup(start->workdir)
							      : g_build_filename(home, start->workdir, NULL);
	command->argv = json_array();
	for (char *const *word = start->argv; *word; word++)
		json_array_append_new(command->argv, afs_json_text(*word));
}

int afs_exec_command_launch(struct afs_exec_command *command, const struct afs_start *start,
			    struct afs_error *err)
{
	describe(command, start);
	if (check_room(command->service, err) < 0 ||
	    (command->recorded && record_start(command, start, err) < 0))
		return afs_error_result(err);
	return send_start(command, *start, err);
}
