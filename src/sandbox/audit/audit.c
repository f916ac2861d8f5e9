#include "sandbox/audit/audit.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/system.h"
#include "sandbox/audit/redact.h"

#define TEXT_BYTES_MAX (64 * AFS_KIB)
#define CONNECTION_BURST 20000
#define CONNECTION_INTERVAL_MS 100 /* between records, once the burst is spent */
#define PLAIN_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_./:=@%+,"

struct afs_audit {
	char *path, *session, *task_id;
	GMutex lock; /* for all below */
	int fd;
	bool torn; /* the file ends within a line */
	struct afs_redactor *redactor;
	int64_t connections_paid_ms; /* when the records so far would have been due at the steady rate */
	json_int_t connections_unlisted;
};

char *afs_audit_path(const char *state_dir, const char *session)
{
	return g_strdup_printf("%s/audit/%s.jsonl", state_dir, session);
}

static bool ends_within_line(int fd)
{
	struct stat st;
	char last;

	return fstat(fd, &st) == 0 && st.st_size &&
	       afs_pread_all(fd, &last, 1, (uint64_t)st.st_size - 1) == 0 && last != '\n';
}

static int open_log(const char *path, struct afs_error *err)
{
	g_autofree char *dir = g_path_get_dirname(path);
	int fd = g_mkdir_with_parents(dir, 0700) < 0
			 ? -1
			 : open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

	return fd < 0 ? afs_fail_errno(err, "open the audit log %s", path) : fd;
}

/* Moves on to a new file if ours was renamed or deleted. */
static int follow_rotation(struct afs_audit *audit, struct afs_error *err)
{
	if (afs_path_names_fd(audit->path, audit->fd))
		return 0;

	int fd = open_log(audit->path, err);

	if (fd < 0)
		return fd;
	close(audit->fd);
	audit->fd = fd;
	audit->torn = ends_within_line(fd);
	return 0;
}

int afs_audit_open(const char *state_dir, const char *session, const char *task_id, struct afs_audit **ret,
		   struct afs_error *err)
{
	g_autofree char *path = afs_audit_path(state_dir, session);
	int fd = open_log(path, err);

	if (fd < 0)
		return fd;
	*ret = g_new(struct afs_audit, 1);
	**ret = (struct afs_audit){ .path = g_steal_pointer(&path),
				    .session = g_strdup(session),
				    .task_id = g_strdup(task_id),
				    .fd = fd,
				    .torn = ends_within_line(fd),
				    .redactor = afs_redactor_new(),
				    .connections_paid_ms = INT64_MIN };
	g_mutex_init(&(*ret)->lock);
	return 0;
}

void afs_audit_learn(struct afs_audit *audit, const char *variable)
{
	g_auto(GStrv) parts = g_strsplit(variable, "=", 2);
	AFS_LOCKED(&audit->lock);

	if (parts[0] && parts[1])
		afs_redactor_learn(audit->redactor, parts[0], parts[1]);
}

static json_t *redacted_text(const struct afs_audit *audit, const char *source, struct afs_bytes text,
			     size_t limit)
{
	g_autofree char *clean = afs_redact(audit->redactor, source, text, limit);

	return json_string(clean);
}

static json_t *redacted(const struct afs_audit *audit, json_t *value)
{
	if (json_is_string(value))
		return redacted_text(audit, NULL,
				     afs_bytes_at(json_string_value(value), json_string_length(value)),
				     TEXT_BYTES_MAX);

	json_t *copy = json_copy(value), *member;
	const char *key;
	size_t index;

	json_array_foreach(value, index, member) json_array_set_new(copy, index, redacted(audit, member));
	json_object_foreach(value, key, member) json_object_set_new(copy, key, redacted(audit, member));
	return copy;
}

static json_t *new_record(const struct afs_audit *audit, const char *event, json_t *fields)
{
	int64_t now_ms = afs_wall_ms();
	g_autoptr(GDateTime) now = g_date_time_new_from_unix_utc(now_ms / 1000);
	g_autofree char *seconds = g_date_time_format(now, "%FT%T");
	json_t *record = json_pack("{s:o, s:s, s:s, s:o}", "time",
				   json_sprintf("%s.%03dZ", seconds, (int)(now_ms % 1000)), "event", event,
				   "session", audit->session, "task_id", afs_json_text(audit->task_id));

	json_object_update_missing_new(record, redacted(audit, fields));
	json_decref(fields);
	return record;
}

/* Takes over record. Only ASCII is written, so that no text can steer a terminal that shows the file. */
static int append(struct afs_audit *audit, json_t *record, struct afs_error *err)
{
	g_autofree char *text =
		json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));

	json_decref(record);
	if (follow_rotation(audit, err) < 0)
		return afs_error_result(err);

	g_autofree char *line = g_strconcat(audit->torn ? "\n" : "", text, "\n", NULL);
	/* O_APPEND overrides the offset. */
	int rc = afs_pwrite_all(audit->fd, afs_bytes_of_text(line), 0) < 0
			 ? afs_fail_errno(err, "write the audit log %s", audit->path)
			 : 0;

	audit->torn = rc < 0 && ends_within_line(audit->fd);
	return rc;
}

int afs_audit_record(struct afs_audit *audit, const char *event, json_t *fields, struct afs_error *err)
{
	AFS_LOCKED(&audit->lock);
	return append(audit, new_record(audit, event, fields), err);
}

/* As one would type it to a shell. Each word is redacted before quoting can disguise a secret, and the whole
 * again later, for an option and its value. */
static json_t *with_command(const struct afs_audit *audit, const json_t *argv, json_t *fields)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (size_t index = 0; index < json_array_size(argv) && text->len <= TEXT_BYTES_MAX; index++) {
		const char *given = json_string_value(json_array_get(argv, index));
		g_autofree char *clean =
			afs_redact(audit->redactor, NULL, afs_bytes_of_text(given), TEXT_BYTES_MAX);
		g_autofree char *quoted =
			*given && !given[strspn(given, PLAIN_CHARACTERS)] ? NULL : g_shell_quote(clean);

		g_string_append_printf(text, "%s%s", index ? " " : "", quoted ? quoted : clean);
	}
	if (text->len > TEXT_BYTES_MAX)
		json_object_set_new(fields, "command_truncated", json_true());
	json_object_set_new(fields, "command", json_string(text->str));
	return fields;
}

int afs_audit_exec_start(struct afs_audit *audit, const json_t *argv, json_t *fields, struct afs_error *err)
{
	AFS_LOCKED(&audit->lock);
	return append(audit, new_record(audit, "exec_start", with_command(audit, argv, fields)), err);
}

int afs_audit_exec_end(struct afs_audit *audit, const json_t *argv, const struct afs_capture *output,
		       json_t *fields, struct afs_error *err)
{
	AFS_LOCKED(&audit->lock);
	json_t *record = new_record(audit, "exec", with_command(audit, argv, fields));

	g_autoptr(GString) command = g_string_new(NULL);

	/* A command's secrets count only in its own output. Were they remembered, one command could hide any
	 * word of the next by calling it a token. */
	for (size_t i = 0; i < json_array_size(argv) && command->len < TEXT_BYTES_MAX; i++)
		g_string_append_printf(command, " %s", json_string_value(json_array_get(argv, i)));

	struct afs_bytes errors = afs_capture_start(output, AFS_STDERR);
	json_t *out = redacted_text(audit, command->str, afs_capture_start(output, AFS_STDOUT),
				    AFS_AUDIT_OUTPUT_BYTES - MIN(errors.size, AFS_AUDIT_OUTPUT_BYTES / 2));

	json_object_set_new(record, "stdout", out);
	json_object_set_new(
		record, "stderr",
		redacted_text(audit, command->str, errors, AFS_AUDIT_OUTPUT_BYTES - json_string_length(out)));
	return append(audit, record, err);
}

static void append_or_log(struct afs_audit *audit, const char *event, json_t *fields)
{
	struct afs_error err;

	if (append(audit, new_record(audit, event, fields), &err) < 0)
		afs_log("%s", err.msg);
}

static void report_unlisted(struct afs_audit *audit)
{
	if (audit->connections_unlisted)
		append_or_log(audit, "connections_unlisted",
			      json_pack("{s:I}", "count", audit->connections_unlisted));
	audit->connections_unlisted = 0;
}

void afs_audit_connection(struct afs_audit *audit, json_t *fields)
{
	AFS_LOCKED(&audit->lock);
	g_autofree char *event = g_strdup(afs_json_string(fields, "event"));
	int64_t now_ms = afs_system.monotonic_ms();
	int64_t due_ms =
		MAX(audit->connections_paid_ms, now_ms - (int64_t)CONNECTION_BURST * CONNECTION_INTERVAL_MS) +
		CONNECTION_INTERVAL_MS;

	if (due_ms > now_ms) {
		audit->connections_unlisted++;
		json_decref(fields);
		return;
	}
	audit->connections_paid_ms = due_ms;
	report_unlisted(audit);
	append_or_log(audit, event ? event : "connection", fields);
}

void afs_audit_free(struct afs_audit *audit)
{
	if (!audit)
		return;
	report_unlisted(audit);
	close(audit->fd);
	afs_redactor_free(audit->redactor);
	g_mutex_clear(&audit->lock);
	g_free(audit->path);
	g_free(audit->session);
	g_free(audit->task_id);
	g_free(audit);
}
