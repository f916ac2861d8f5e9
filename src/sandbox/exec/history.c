#include "sandbox/exec/history.h"

#include <stdio.h>

#include "base/io.h"
#include "sandbox/audit/audit.h"

struct afs_exec_history {
	char *path;
	FILE *file;
	json_t *commands;
	bool builtins;
};

int afs_exec_history_open(const char *state_dir, const char *session, struct afs_exec_history **ret,
			  struct afs_error *err)
{
	g_autofree char *path = afs_audit_path(state_dir, session);
	g_autofree char *rotated = g_strconcat(path, ".1", NULL);
	FILE *file = fopen(rotated, "re") ?: fopen(path, "re");

	if (!file && errno == ENOENT)
		return afs_fail(err, ENOENT, "there has been no sandbox %s on this host", session);
	if (!file)
		return afs_fail_errno(err, "open %s", path);
	*ret = g_memdup2(&(struct afs_exec_history){ g_steal_pointer(&path), file, json_object(), false },
			 sizeof(**ret));
	return 0;
}

void afs_exec_history_include_builtins(struct afs_exec_history *history)
{
	history->builtins = true;
}

static void add_record(const struct afs_exec_history *history, json_t *record)
{
	json_t *commands = history->commands;
	const char *event = NULL, *id = NULL;

	if (json_unpack(record, "{s:s, s:s}", "event", &event, "id", &id) < 0)
		return;
	if (g_str_equal(event, "exec_start") &&
	    (history->builtins || !json_is_true(json_object_get(record, "builtin"))))
		json_object_set_new(commands, id,
				    json_pack("{s:s, s:O?, s:O?}", "id", id, "time",
					      json_object_get(record, "time"), "command",
					      json_object_get(record, "command")));
	if (g_str_equal(event, "exec"))
		json_object_update_new(json_object_get(commands, id),
				       json_pack("{s:O?, s:O?}", "exit_code",
						 json_object_get(record, "exit_code"), "duration_ms",
						 json_object_get(record, "duration_ms")));
}

static void read_to_end(struct afs_exec_history *history)
{
	g_autofree char *line = NULL;
	size_t room = 0;

	clearerr(history->file);
	for (ssize_t length; (length = getline(&line, &room, history->file)) > 0;) {
		/* It is still being written. */
		if (line[length - 1] != '\n') {
			fseek(history->file, -length, SEEK_CUR);
			break;
		}

		g_autoptr(json_t) record = json_loadb(line, (size_t)length, JSON_ALLOW_NUL, NULL);

		add_record(history, record);
	}
}

json_t *afs_exec_history_read(struct afs_exec_history *history)
{
	FILE *next =
		afs_path_names_fd(history->path, fileno(history->file)) ? NULL : fopen(history->path, "re");

	read_to_end(history);
	if (next) {
		fclose(history->file);
		history->file = next;
		read_to_end(history);
	}
	return history->commands;
}

void afs_exec_history_free(struct afs_exec_history *history)
{
	if (!history)
		return;
	fclose(history->file);
	json_decref(history->commands);
	g_free(history->path);
	g_free(history);
}
