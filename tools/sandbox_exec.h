/* Running a command in a sandbox, for agentfs sandbox exec and agentfs run. */
#pragma once

#include "cli.h"

extern const struct command sandbox_exec_command, sandbox_ps_command, sandbox_cp_command,
	sandbox_logs_command;

extern struct exec_options {
	bool interactive, terminal;
	int64_t commit_wait_ms;
} exec_options;

/* Rows for a command's table of options. */
/* clang-format off */
#define EXEC_OPTIONS \
	{ "interactive", 'i', NULL, "pass on standard input", .flag = &exec_options.interactive }, \
	{ "tty", 't', NULL, "give the command a terminal", .flag = &exec_options.terminal }, \
	{ "commit-wait", 0, "DURATION", "wait this long for the store afterwards (10s)", \
	  .duration_ms = &exec_options.commit_wait_ms }
/* clang-format on */

/* Runs argv in the sandbox whose directory is dir, and returns the status to exit with. Without json the
 * output streams through and any trouble is printed. With json the caller prints *ret_result. It owns that
 * either way, and it is NULL after an error. */
int exec_and_report(const char *dir, char *const *argv, bool json, json_t **ret_result);

/* Prints what a result says beside the output and the status. */
void report_trouble(const json_t *result);

/* Completes the settings. The caller frees *ret_dir. */
int find_sandbox(struct invocation *invocation, const char *id, char **ret_dir, struct afs_error *err);
