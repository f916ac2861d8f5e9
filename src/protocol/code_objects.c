#include "protocol/code_objects.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/system.h"
#include "sandbox/exec/client.h"
#include "sandbox/exec/tools.h"
#include "sandbox/sandboxes.h"
#include "shared/upload.h"

#define PUBLISHED "output/"

static int judge(const struct afs_tool_call *call, const char *argument, struct afs_uri *ret,
		 struct afs_error *err)
{
	struct afs_uri_scope scope = { call->host->store->url, call->sandbox_id,
				       call->ceiling->uri_prefixes };
	const char *text = afs_tool_text(call, argument);

	return text && afs_uri_judge(&scope, text, ret, err) < 0 ? afs_wrap(err, "%s", argument) : 0;
}

/* The session's own commit puts these in the store. */
static bool is_published(const struct afs_uri *uri)
{
	return uri->path && g_str_has_prefix(uri->path, PUBLISHED);
}

int afs_code_objects_judge(struct afs_code_objects *objects, struct afs_error *err)
{
	if (judge(objects->call, "input_uri", &objects->input, err) < 0 ||
	    judge(objects->call, "output_uri", &objects->output, err) < 0)
		return afs_error_result(err);
	if (objects->input.is_folder && !objects->input.path)
		return afs_fail(err, EINVAL, "input_uri: outside the session, name one object, not a folder");
	if (objects->output.is_folder && !is_published(&objects->output))
		return afs_fail(err, EINVAL,
				"output_uri: outside the session's " PUBLISHED
				", name one object, not a folder");
	return 0;
}

/* A sandbox that was made by hand may keep its session elsewhere, and then the prefix is not its own. */
static int learn_sandbox(struct afs_code_objects *objects, struct afs_error *err)
{
	const struct afs_tool_call *call = objects->call;
	g_autoptr(json_t) sandbox = NULL;

	if (afs_sandbox_ask(call->state_dir, call->sandbox_id, "inspect", &sandbox, err) < 0)
		return afs_error_result(err);
	if (g_strcmp0(afs_json_string(sandbox, "store"), call->host->store->url) != 0)
		return afs_fail(err, EPERM, "the sandbox uses another store than this server: give no URIs");
	objects->bytes_max = (uint64_t)json_integer_value(
		json_object_get(json_object_get(sandbox, "limits"), "tmp_size_bytes"));
	return 0;
}

static int make_host_dir(struct afs_code_objects *objects, struct afs_error *err)
{
	/* It goes with the sandbox, should we be killed. */
	g_autofree char *dir = g_build_filename(objects->call->sandbox_dir, "code_runner.XXXXXX", NULL);

	if (!g_mkdtemp(dir))
		return afs_fail_errno(err, "make a directory for the copies");
	objects->host_dir = g_steal_pointer(&dir);
	return 0;
}

/* *ret stays NULL for the sessions' store. */
static int open_bucket(const struct afs_tool_call *call, const struct afs_uri *uri, struct afs_store **ret,
		       struct afs_error *err)
{
	return uri->bucket_url ? afs_store_open_at(call->host->settings, uri->bucket_url, ret, err) : 0;
}

static int refresh(struct afs_code_objects *objects, struct afs_error *err)
{
	const struct afs_tool_call *call = objects->call;
	g_autoptr(json_t) request = json_pack("{s:s}", "edit", "refresh");

	return afs_host_edit(call->host, call->sandbox_id, false, request, &objects->refreshed, err);
}

/* Makes the folder of path beneath the host's tree, and returns the file's place there. */
static char *make_place(const struct afs_code_objects *objects, const char *tree, const char *path,
			struct afs_error *err)
{
	g_autofree char *place = g_build_filename(objects->host_dir, tree, path, NULL);
	g_autofree char *folder = g_path_get_dirname(place);

	if (g_mkdir_with_parents(folder, 0755) == 0)
		return g_steal_pointer(&place);
	afs_error_set(err, errno, true, "make a directory for the copies");
	return NULL;
}

static int send_tree(const struct afs_code_objects *objects, const char *tree, const char *destination,
		     struct afs_error *err)
{
	g_autofree char *source = g_build_filename(objects->host_dir, tree, ".", NULL);
	struct afs_copy_request copy = { .inwards = true, .source = source, .destination = destination };
	g_autoptr(json_t) result = NULL;

	return afs_exec_copy(objects->call->sandbox_dir, &copy, &result, err);
}

/* Names the object's copy in the sandbox, and returns its place in the host's tree "tmp". The copy keeps the
 * object's name, since programs go by the suffix. */
static char *place_copy(struct afs_code_objects *objects, const char *side, const struct afs_uri *uri,
			char **ret_path, struct afs_error *err)
{
	g_autofree char *name = g_path_get_basename(uri->key);
	g_autofree char *unique = g_path_get_basename(objects->host_dir);

	if (!objects->sandbox_dir)
		objects->sandbox_dir = g_build_filename("/tmp", unique, NULL);
	*ret_path = g_build_filename(objects->sandbox_dir, side, name, NULL);
	return make_place(objects, ".", *ret_path, err);
}

/* Even the session's own object is copied, because its namesake in the workspace may have been changed. */
static int fetch_input(struct afs_code_objects *objects, struct afs_error *err)
{
	const struct afs_uri *uri = &objects->input;
	AFS_AUTO(afs_store) *bucket = NULL;
	struct afs_object_info info;

	if (open_bucket(objects->call, uri, &bucket, err) < 0)
		return afs_error_result(err);

	struct afs_store *store = bucket ?: objects->call->host->store;

	if (afs_object_look(store, uri->key, &info, err) < 0)
		return afs_error_result(err);
	if (!*info.etag)
		return afs_fail(err, ENOENT, "there is no object %s: upload it first", uri->text);
	if (info.size > objects->bytes_max)
		return afs_fail(err, EFBIG,
				"the object has %" PRIu64 " bytes, and /tmp holds %" PRIu64 ": %s", info.size,
				objects->bytes_max,
				uri->path ? "name its folder, and read it in the workspace"
					  : "ask the operator to share its prefix with the sandbox");

	g_autofree char *place = place_copy(objects, "input", uri, &objects->input_path, err);

	if (!place)
		return afs_error_result(err);

	AFS_AUTO_FD int fd = open(place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0)
		return afs_fail_errno(err, "make a copy");
	return afs_object_download(store, uri->key, &info, fd, err);
}

static int prepare_input(struct afs_code_objects *objects, struct afs_error *err)
{
	if (!objects->input.is_folder)
		return fetch_input(objects, err);
	objects->input_path = g_strconcat(AFS_SANDBOX_WORKDIR "/", objects->input.path, NULL);
	return 0;
}

static int prepare_output(struct afs_code_objects *objects, struct afs_error *err)
{
	const struct afs_uri *uri = &objects->output;
	g_autofree char *place = is_published(uri)
					 ? make_place(objects, "workspace", uri->path, err)
					 : place_copy(objects, "output", uri, &objects->output_path, err);

	if (!place)
		return afs_error_result(err);
	if (!is_published(uri))
		return 0;
	objects->output_path = g_strconcat(AFS_SANDBOX_WORKDIR "/", uri->path, NULL);
	if (send_tree(objects, "workspace", AFS_SANDBOX_WORKDIR, err) < 0)
		return afs_wrap(err, "make its folder in the workspace");
	return uri->is_folder
		       ? 0
		       : afs_object_look(objects->call->host->store, uri->key, &objects->output_before, err);
}

int afs_code_objects_prepare(struct afs_code_objects *objects, struct afs_error *err)
{
	if (!objects->input.text && !objects->output.text)
		return 0;
	if (learn_sandbox(objects, err) < 0 || make_host_dir(objects, err) < 0)
		return afs_error_result(err);
	if (objects->input.text && prepare_input(objects, err) < 0)
		return afs_wrap(err, "input_uri");
	/* A session publishes only over the objects that it has taken in. */
	if ((objects->input.path || is_published(&objects->output)) && refresh(objects, err) < 0)
		return afs_wrap(err, "take in the session's inputs");
	if (objects->output.text && prepare_output(objects, err) < 0)
		return afs_wrap(err, "output_uri");
	if (objects->sandbox_dir && send_tree(objects, "tmp", "/tmp", err) < 0)
		return afs_wrap(err, "copy to the sandbox's /tmp");
	return 0;
}

static json_t *describe(const char *uri, const struct afs_object_info *info)
{
	return json_pack("{s:o, s:I, s:o}", "uri", afs_json_text(uri), "bytes", (json_int_t)info->size,
			 "etag", afs_json_text(info->etag));
}

static int confirm_published(const struct afs_code_objects *objects, const json_t *result, json_t **ret,
			     struct afs_error *err)
{
	const struct afs_uri *uri = &objects->output;
	struct afs_object_info info;

	if (!json_is_true(json_object_get(result, "durable")))
		return afs_fail(err, EIO, "it may not be in the store: %s",
				afs_json_string(result, "why_not_durable"));
	if (uri->is_folder) {
		*ret = json_pack("{s:o}", "uri", afs_json_text(uri->text));
		return 0;
	}
	if (afs_object_look(objects->call->host->store, uri->key, &info, err) < 0)
		return afs_error_result(err);
	if (!*info.etag)
		return afs_fail(err, ENOENT, "the code wrote no regular file at $OUTPUT_PATH");
	*ret = describe(uri->text, &info);
	json_object_set_new(*ret, "changed",
			    json_boolean(!g_str_equal(info.etag, objects->output_before.etag)));
	return 0;
}

/* Returns a descriptor of the host's copy. */
static int collect_output(const struct afs_code_objects *objects, struct afs_error *err)
{
	g_autofree char *place = g_build_filename(objects->host_dir, "result", NULL);
	struct afs_copy_request copy = { .source = objects->output_path,
					 .destination = place,
					 .bytes_max = objects->bytes_max,
					 .keep_git = true };
	g_autoptr(json_t) result = NULL;
	struct stat st;
	int rc = afs_exec_copy(objects->call->sandbox_dir, &copy, &result, err);

	if (rc < 0 && rc != -ELOOP)
		return afs_wrap(err, "cannot read $OUTPUT_PATH, where the code must write");
	if (rc < 0 || lstat(place, &st) < 0 || !S_ISREG(st.st_mode))
		return afs_fail(err, EINVAL, "$OUTPUT_PATH is a link or a directory: write a regular file");

	int fd = chmod(place, 0600) ?: open(place, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? afs_fail_errno(err, "read the copy of the output") : fd;
}

struct lock_wait {
	int cancel_fd;
	int64_t deadline_ms;
};

static bool has_waited_enough(void *arg)
{
	const struct lock_wait *wait = arg;

	return afs_system.monotonic_ms() > wait->deadline_ms ||
	       poll(&(struct pollfd){ .fd = wait->cancel_fd, .events = POLLIN }, 1, 0) > 0;
}

static int upload(const struct afs_tool_call *call, const struct afs_uri *uri, int fd,
		  struct afs_uploaded *ret, struct afs_error *err)
{
	const struct afs_settings *settings = call->host->settings;
	g_autofree char *own_bucket = afs_bucket_url(call->host->store);
	AFS_AUTO(afs_store) *bucket = NULL;
	AFS_AUTO(afs_locks) *locks = NULL;

	if (afs_store_open_at(settings, uri->bucket_url ?: own_bucket, &bucket, err) < 0)
		return afs_error_result(err);

	struct afs_locks_config config = { uri->path ? call->host->store : bucket, bucket, call->state_dir,
					   settings->lock_lease_ms, settings->single_writer };
	struct lock_wait wait = { call->cancel_fd, afs_system.monotonic_ms() + call->timeout_ms };
	struct afs_call waiter = { .may_wait = true, .abandoned = has_waited_enough, .arg = &wait };

	if (afs_locks_open(&config, &locks, err) < 0)
		return afs_error_result(err);

	int rc = afs_upload_locked(locks, &(struct afs_upload){ uri->key, fd, NULL }, AFS_LOCK_WAIT, &waiter,
				   ret);

	if (rc == -EINTR)
		return afs_fail(err, EBUSY,
				"another writer held its lock for the whole timeout: run it again");
	return afs_call_result(&waiter, rc, err);
}

static int deliver_copy(const struct afs_code_objects *objects, const json_t *result, json_t **ret,
			struct afs_error *err)
{
	const struct afs_uri *uri = &objects->output;
	struct afs_uploaded uploaded;

	if (json_integer_value(json_object_get(result, "exit_code")) != 0)
		return afs_fail(err, ECANCELED, "the code failed, so the object was left as it was");

	AFS_AUTO_FD int fd = collect_output(objects, err);

	if (fd < 0 || upload(objects->call, uri, fd, &uploaded, err) < 0)
		return afs_error_result(err);
	if (*uploaded.copy)
		return afs_fail(err, ESTALE,
				"another client replaced it meanwhile, so the output is at %s/%s",
				uri->bucket_url ?: objects->call->host->store->url, uploaded.copy);
	*ret = describe(uri->text, &uploaded.info);
	return 0;
}

void afs_code_objects_deliver(struct afs_code_objects *objects, json_t *result)
{
	json_t *output = NULL;
	struct afs_error err;

	/* Unlike an object's copy, a folder may differ from what was uploaded. */
	if (objects->input.is_folder) {
		json_object_set(result, "input_conflicts", json_object_get(objects->refreshed, "conflicts"));
		json_object_set(result, "input_error", json_object_get(objects->refreshed, "inputs_error"));
	}
	if (!objects->output.text)
		return;

	int rc = (is_published(&objects->output) ? confirm_published : deliver_copy)(objects, result, &output,
										     &err);

	json_object_set_new(result, "output", output ?: json_null());
	json_object_set_new(result, "output_error", afs_json_text(rc < 0 ? err.msg : NULL));
}

void afs_code_objects_clear(struct afs_code_objects *objects)
{
	char *argv[] = { "rm", "-rf", objects->sandbox_dir, NULL };
	g_autoptr(json_t) result = NULL;
	struct afs_error ignored;

	if (objects->sandbox_dir)
		afs_exec(objects->call->sandbox_dir, &(struct afs_exec_request){ .argv = argv }, NULL,
			 &result, &ignored);
	if (objects->host_dir)
		afs_remove_tree(objects->host_dir);
	afs_uri_clear(&objects->input);
	afs_uri_clear(&objects->output);
	json_decref(objects->refreshed);
	g_free(objects->input_path);
	g_free(objects->output_path);
	g_free(objects->host_dir);
	g_free(objects->sandbox_dir);
}
