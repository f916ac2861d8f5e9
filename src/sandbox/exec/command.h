/* One command's state. launch.c fills in the request, and command.c does the rest. */
#pragma once

#include "sandbox/audit/audit.h"
#include "sandbox/audit/command_log.h"
#include "sandbox/exec/client.h"
#include "sandbox/exec/internal.h"

enum stage {
	STAGE_REQUEST,
	STAGE_RUNNING,
	STAGE_COMMITTING,
	STAGE_DONE,
};

struct afs_exec_command {
	struct afs_exec_service *service;
	enum stage stage;
	struct afs_link *client; /* NULL once it has gone */
	bool client_waits;
	uint32_t channel; /* 0 unless init knows it */
	uint32_t input_unacknowledged, output_unacknowledged;

	/* The request. */
	json_t *options;
	json_int_t timeout_ms, commit_wait_ms;
	const char *traceparent;
	int detach, streams;
	bool builtin, recorded, only_looks;
	json_t *argv;
	char *workdir;

	char id[AFS_EXEC_ID_LENGTH + 1];
	int64_t start_us;
	uint64_t oom_kills_before, denials_before;
	struct event *timer;
	int64_t due_ms; /* when the timer fires; while paused, how long after the resume. 0 if it is unset */
	bool killed, timed_out;
	struct afs_capture *capture;
	struct afs_command_log *log;
	struct afs_exec_commit *commit;
	json_t *result;
};

/* Names the command, audits its start and asks init to run it, unless the sandbox is paused or full. */
int afs_exec_command_launch(struct afs_exec_command *command, const struct afs_start *start,
			    struct afs_error *err);
