/* The handlers of the tools that docs/tools.md describes. */
#pragma once

#include "protocol/tool.h"

afs_tool_handler afs_tool_sandbox_create;
afs_tool_handler afs_tool_sandbox_list;
afs_tool_handler afs_tool_sandbox_inspect;
afs_tool_handler afs_tool_sandbox_pause;
afs_tool_handler afs_tool_sandbox_resume;
afs_tool_handler afs_tool_sandbox_destroy;
afs_tool_handler afs_tool_run_command;
afs_tool_handler afs_tool_read_output;
afs_tool_handler afs_tool_read_file;
afs_tool_handler afs_tool_write_file;
afs_tool_handler afs_tool_edit_file;
afs_tool_handler afs_tool_list_files;
afs_tool_handler afs_tool_snapshot;
afs_tool_handler afs_tool_fork;
afs_tool_handler afs_tool_history;
afs_tool_handler afs_tool_rollback;
afs_tool_handler afs_tool_diff;
afs_tool_handler afs_tool_code_runner;

/* Whether a command, as its sandbox's history gives it, is one that code_runner would have made. */
bool afs_command_is_snippet(const char *command);
