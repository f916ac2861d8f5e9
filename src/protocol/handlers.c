/* The one table of tools. agent-protocol.json says which of them a version offers, and what they take. */
#include "protocol/handlers.h"

static const struct {
	const char *name;
	afs_tool_handler *handler;
} handlers[] = {
	{ "sandbox_create", afs_tool_sandbox_create },
	{ "sandbox_list", afs_tool_sandbox_list },
	{ "sandbox_inspect", afs_tool_sandbox_inspect },
	{ "sandbox_pause", afs_tool_sandbox_pause },
	{ "sandbox_resume", afs_tool_sandbox_resume },
	{ "sandbox_destroy", afs_tool_sandbox_destroy },
	{ "run_command", afs_tool_run_command },
	{ "read_output", afs_tool_read_output },
	{ "read_file", afs_tool_read_file },
	{ "write_file", afs_tool_write_file },
	{ "edit_file", afs_tool_edit_file },
	{ "list_files", afs_tool_list_files },
	{ "snapshot", afs_tool_snapshot },
	{ "fork", afs_tool_fork },
	{ "history", afs_tool_history },
	{ "rollback", afs_tool_rollback },
	{ "diff", afs_tool_diff },
	{ "code_runner", afs_tool_code_runner },
	{ NULL, NULL },
};

afs_tool_handler *afs_tool_find(const char *name)
{
	for (size_t i = 0; handlers[i].name; i++)
		if (strcmp(handlers[i].name, name) == 0)
			return handlers[i].handler;
	return NULL;
}
