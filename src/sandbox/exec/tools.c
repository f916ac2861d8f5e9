#include "sandbox/exec/tools.h"

#include <fcntl.h>

#include "base/git_name.h"
#include "base/parallel.h"
#include "base/settings.h"
#include "sandbox/exec/client.h"
#include "sandbox/wire/copy_stream.h"

enum {
	LISTING_BYTES_MAX = 64 << 20,
	LISTING_TIMEOUT_MS = 20000,
};

enum {
	FIELD_PID,
	FIELD_PARENT,
	FIELD_STATE,
	FIELD_CPU,
	FIELD_MEMORY,
	FIELD_COMMAND,
	FIELDS
};

/* A builtin that runs on a thread, while the caller's is at the other end of its input or output. */
struct job {
	const char *dir;
	struct afs_exec_request request;
	struct afs_exec_streams streams;
	GThread *thread;
	FILE *stream;
	json_t *result;
	struct afs_error err;
};

static void *run_job(void *arg)
{
	struct job *job = arg;

	afs_exec(job->dir, &job->request, &job->streams, &job->result, &job->err);
	afs_closep(&job->streams.input_fd);
	afs_closep(&job->streams.output_fd);
	return NULL;
}

static int start_job(struct job *job, bool we_write, struct afs_error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return afs_fail_errno(err, "make a pipe");
	job->request.builtin = true;
	job->streams = (struct afs_exec_streams){ we_write ? ends[0] : -1, we_write ? -1 : ends[1], -1, -1 };
	job->stream = fdopen(ends[we_write], we_write ? "w" : "r");
	job->thread = afs_thread_start("builtin", run_job, job);
	return 0;
}

static const char *complaint_of(const json_t *result)
{
	const char *error = afs_json_string(result, "error");
	const char *printed = afs_json_string(result, "stderr");

	return error ?: printed && *printed ? printed : "it was killed inside the sandbox";
}

/* own_rc and err say how our end went. Where one end failed only because the other did, the other's error is
 * the one to give. */
static int finish_job(struct job *job, int own_rc, json_t **ret, struct afs_error *err)
{
	fclose(job->stream);
	g_thread_join(job->thread);

	g_autoptr(json_t) result = job->result;

	if (own_rc < 0 && own_rc != -EPIPE)
		return own_rc;
	if (!result) {
		*err = job->err;
		return afs_error_result(err);
	}
	if (json_integer_value(json_object_get(result, "exit_code")) != 0)
		return afs_fail(err, EIO, "%s", complaint_of(result));
	if (own_rc == 0)
		*ret = g_steal_pointer(&result);
	return own_rc;
}

static json_int_t number_of(const char *text)
{
	return g_ascii_strtoll(text, NULL, 10);
}

static json_t *parse_processes(GString *listing)
{
	json_t *list = json_array();
	char *fields[FIELDS];
	size_t count = 0;

	for (size_t at = 0, length = 0; at < listing->len; at += length + 1) {
		length = strlen(listing->str + at);
		fields[count++] = g_strchomp(listing->str + at);
		if (count < FIELDS)
			continue;
		json_array_append_new(list, json_pack("{s:I, s:I, s:o, s:I, s:I, s:o}", "pid",
						      number_of(fields[FIELD_PID]), "parent",
						      number_of(fields[FIELD_PARENT]), "state",
						      afs_json_text(fields[FIELD_STATE]), "cpu_ms",
						      number_of(fields[FIELD_CPU]), "memory_bytes",
						      number_of(fields[FIELD_MEMORY]), "command",
						      afs_json_text(fields[FIELD_COMMAND])));
		count = 0;
	}
	return list;
}

int afs_exec_list_processes(const char *dir, json_t **ret, struct afs_error *err)
{
	char *argv[] = { "ps", NULL };
	struct job job = { .dir = dir,
			   .request = { .argv = argv, .workdir = "/", .timeout_ms = LISTING_TIMEOUT_MS } };
	g_autoptr(GString) listing = g_string_new(NULL);
	g_autoptr(json_t) result = NULL;
	char chunk[BUFSIZ];
	int rc = start_job(&job, false, err);

	if (rc < 0)
		return rc;
	while (rc == 0 && !feof(job.stream) && !ferror(job.stream)) {
		g_string_append_len(listing, chunk, (gssize)fread(chunk, 1, sizeof(chunk), job.stream));
		if (listing->len > LISTING_BYTES_MAX)
			rc = afs_fail(err, E2BIG, "the list of processes is too long");
	}
	if (finish_job(&job, rc, &result, err) < 0)
		return afs_error_result(err);
	*ret = parse_processes(listing);
	return 0;
}

/* What the copy is called in a directory. ".." would climb out of it. */
static char *name_of(const char *source)
{
	g_autofree char *name = g_path_get_basename(source);

	return g_strdup(g_str_equal(name, "..") || g_str_equal(name, "/") ? "." : name);
}

int afs_exec_copy(const char *dir, const struct afs_copy_request *request, json_t **ret,
		  struct afs_error *err)
{
	g_autofree char *name = name_of(request->source);
	char *in[] = { "cp-in", (char *)request->destination, name, NULL };
	char *out[] = { "cp-out", (char *)request->source, NULL };
	struct job job = { .dir = dir,
			   .request = { .argv = request->inwards ? in : out, .timeout_ms = AFS_NEVER } };
	g_autoptr(json_t) result = NULL;

	if (!request->inwards && !request->keep_git && afs_path_has_git(request->source))
		return afs_fail(err, EPERM, "git runs commands from .git: give --keep-git to copy %s",
				request->source);
	if (start_job(&job, request->inwards, err) < 0)
		return afs_error_result(err);

	struct afs_copy copy = { .stream = job.stream,
				 .cautious = true,
				 .bytes_max = request->bytes_max,
				 .is_git = request->keep_git ? NULL : afs_path_has_git };
	int rc = request->inwards ? afs_copy_send(&copy, request->source, err)
				  : afs_copy_receive(&copy, request->destination, name, err);

	if (finish_job(&job, rc, &result, err) < 0)
		return afs_error_result(err);
	json_object_update_new(result, json_pack("{s:I, s:I, s:I, s:I}", "files_copied",
						 (json_int_t)copy.files, "bytes_copied",
						 (json_int_t)copy.bytes, "skipped", (json_int_t)copy.skipped,
						 "skipped_git", (json_int_t)copy.skipped_git));
	*ret = g_steal_pointer(&result);
	return 0;
}
