/* The daemon's log, on standard error: one timestamped line a message. */
#pragma once

void afs_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Where a session's daemons log. The caller frees it. */
char *afs_log_path(const char *state_dir, const char *session);

/* A copy of text that is safe on a terminal and stays on one line: control characters, bidirectional
 * overrides and bytes that are not UTF-8 become \xNN. The caller frees it. */
char *afs_printable(const char *text);
