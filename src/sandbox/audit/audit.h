/* The audit log: JSON Lines in STATE_DIR/audit/SESSION.jsonl. Every record gets "time", "event", "session"
 * and "task_id", and its texts are redacted and bounded. Threads: all calls but afs_audit_free() may overlap.
 */
#pragma once

#include "base/error.h"
#include "sandbox/audit/capture.h"

#define AFS_AUDIT_OUTPUT_BYTES 1024

struct afs_audit;

/* The caller frees it. */
char *afs_audit_path(const char *state_dir, const char *session);
/* task_id may be NULL. */
int afs_audit_open(const char *state_dir, const char *session, const char *task_id, struct afs_audit **ret,
		   struct afs_error *err);
void afs_audit_free(struct afs_audit *audit);
AFS_DEFINE_AUTO(afs_audit, afs_audit_free)

/* Tell it of each NAME=VALUE that the user gives the sandbox or a command, before recording that command. If
 * the name or the value suggests a secret, the value is redacted from then on. */
void afs_audit_learn(struct afs_audit *audit, const char *variable);

/* These take over fields, an object. */

/* Any event, such as "create", "update", "pause" or "remove". */
int afs_audit_record(struct afs_audit *audit, const char *event, json_t *fields, struct afs_error *err);
/* "exec_start": write it first, and do not run the command if it fails. argv, an array of strings, is
 * borrowed and becomes "command". fields: "id", "cwd", "traceparent". */
int afs_audit_exec_start(struct afs_audit *audit, const json_t *argv, json_t *fields, struct afs_error *err);
/* "exec", with "command" and the start of "stdout" and "stderr". fields: "id", "traceparent", "exit_code",
 * "duration_ms", "files_changed", "commit" and so on. */
int afs_audit_exec_end(struct afs_audit *audit, const json_t *argv, const struct afs_capture *output,
		       json_t *fields, struct afs_error *err);
/* "connection". fields: "host", "port", "allowed", "reason" and so on. The sandbox decides how many there
 * are, so a flood is counted and not listed. A failure is logged. */
void afs_audit_connection(struct afs_audit *audit, json_t *fields);
