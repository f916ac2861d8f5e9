#include "protocol/dispatch.h"

#include <sys/stat.h>

#include "base/log.h"
#include "protocol/message.h"
#include "protocol/pin.h"
#include "protocol/wording.h"
#include "sandbox/audit/audit.h"
#include "sandbox/exec/client.h"
#include "sandbox/sandboxes.h"

#define KNOWN_MAX 256
#define AUDITED_CHARACTERS_MAX 1024
/* The audit log of calls that concern no session of this host. No id is like it. */
#define NO_SESSION "+calls"

/* What is known of the sandbox that a call names. */
struct sandbox {
	bool is_running;
	struct stat dir; /* of its directory, when the rest was learned */
	char *pin;       /* or NULL */
	struct afs_audit *audit;
};

static void free_sandbox(struct sandbox *sandbox)
{
	if (!sandbox)
		return;
	afs_audit_free(sandbox->audit);
	g_free(sandbox->pin);
	g_free(sandbox);
}
AFS_DEFINE_AUTO(sandbox, free_sandbox)

struct afs_dispatcher *afs_dispatcher_new(const struct afs_host *host, const struct afs_ceiling *ceiling,
					  const struct afs_versions *versions)
{
	struct afs_dispatcher *dispatcher = g_new(struct afs_dispatcher, 1);

	*dispatcher = (struct afs_dispatcher){
		.host = host,
		.ceiling = ceiling,
		.versions = versions,
		.known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)free_sandbox),
	};
	g_mutex_init(&dispatcher->lock);
	return dispatcher;
}

void afs_dispatcher_free(struct afs_dispatcher *dispatcher)
{
	if (!dispatcher)
		return;
	afs_patch_windows_clear(&dispatcher->patches);
	g_hash_table_unref(dispatcher->known);
	g_mutex_clear(&dispatcher->lock);
	g_free(dispatcher);
}

json_t *afs_refusal_json(const struct afs_error *err)
{
	static const struct {
		int code;
		const char *word;
	} words[] = {
		{ EBADMSG, "invalid_json" },
		{ EPROTO, "invalid_request" },
		{ EPROTONOSUPPORT, "wrong_version" },
		{ ENOSYS, "unknown_tool" },
		{ EINVAL, "invalid_argument" },
		{ ENOENT, "not_found" },
		{ ECONNREFUSED, "no_sandbox" },
		{ EEXIST, "already_exists" },
		{ EPERM, "denied" },
		{ EACCES, "denied" },
		{ E2BIG, "too_large" },
		{ EFBIG, "too_large" },
		{ EBUSY, "busy" },
		{ EUSERS, "busy" },
		{ ETIMEDOUT, "timeout" },
		{ ECANCELED, "cancelled" },
		{ 0, "failed" },
	};
	size_t i = 0;

	while (words[i].code && words[i].code != err->code)
		i++;
	return json_pack("{s:s, s:o}", "code", words[i].word, "message", afs_json_text(err->msg));
}

const char *afs_request_sandbox(const struct afs_request *request)
{
	const char *id = afs_message_text(request->args, "sandbox_id");

	return id && afs_session_id_is_valid(id) ? id : NULL;
}

static struct sandbox *take_known(struct afs_dispatcher *dispatcher, const char *id)
{
	g_autofree char *key = NULL;
	void *sandbox = NULL;
	AFS_LOCKED(&dispatcher->lock);

	g_hash_table_steal_extended(dispatcher->known, id, (void **)&key, &sandbox);
	return sandbox;
}

static void keep_known(struct afs_dispatcher *dispatcher, const char *id, struct sandbox *sandbox)
{
	AFS_LOCKED(&dispatcher->lock);

	if (g_hash_table_size(dispatcher->known) >= KNOWN_MAX)
		g_hash_table_remove_all(dispatcher->known);
	g_hash_table_insert(dispatcher->known, g_strdup(id), sandbox);
}

static int open_audit(const char *state_dir, const char *id, const struct afs_spec *spec,
		      struct afs_audit **ret, struct afs_error *err)
{
	if (afs_audit_open(state_dir, id, spec->task, ret, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < spec->env->len; i++)
		afs_audit_learn(*ret, spec->env->pdata[i]);
	return 0;
}

/* A sandbox can be ended whatever has become of its pin, and of the store that holds it. */
static bool heeds_pin(const struct afs_request *request)
{
	return !g_str_equal(request->tool, "sandbox_destroy");
}

/* With one version a pin can only refuse, which is rare. So sandbox_create asks the mount that it starts, and
 * does not read the session twice. */
static bool checks_pin_late(const struct afs_dispatcher *dispatcher, const struct afs_request *request)
{
	return dispatcher->versions->all->len == 1 && g_str_equal(request->tool, "sandbox_create");
}

static int check_reach(const struct afs_ceiling *ceiling, const char *ref, struct afs_error *err)
{
	if (!ref || afs_ceiling_reaches(ceiling, ref))
		return 0;
	if (ceiling->pod)
		return afs_fail(err, EPERM, "\"%.200s\" is not this pod's sandbox, which sandbox_list names",
				ref);
	return afs_fail(err, EPERM,
			"the operator allows only ids that start with \"%s\", which \"%.200s\" does not",
			ceiling->session_prefix, ref);
}

/* Every argument that names a session. */
static int check_sessions(const struct afs_ceiling *ceiling, const struct afs_request *request,
			  struct afs_error *err)
{
	const json_t *new_ids = json_object_get(request->args, "new_ids");
	int rc = check_reach(ceiling, afs_message_text(request->args, "sandbox_id"), err);

	if (rc == 0 && g_str_equal(request->tool, "sandbox_create"))
		rc = check_reach(ceiling, afs_message_text(request->args, "from"), err);
	for (size_t i = 0; rc == 0 && i < json_array_size(new_ids); i++)
		rc = check_reach(ceiling, json_string_value(json_array_get(new_ids, i)), err);
	return rc;
}

/* Two servers may each have a bucket of one name. A pod's spec does not say which is its own. */
static bool is_of_our_store(const struct afs_dispatcher *dispatcher, const struct afs_spec *spec)
{
	return g_strcmp0(spec->store, dispatcher->ceiling->sandbox->store) == 0 &&
	       (!spec->store_origin || g_strcmp0(spec->store_origin, dispatcher->host->store->origin) == 0);
}

/* Costs one stat() for a sandbox that has run, with the same pin, since the last call. */
static int learn(struct afs_dispatcher *dispatcher, const struct afs_request *request, const char *dir,
		 struct sandbox **ret, struct afs_error *err)
{
	const char *id = afs_request_sandbox(request), *state_dir = dispatcher->host->settings->state_dir;
	AFS_AUTO(sandbox) *known = take_known(dispatcher, id);
	AFS_AUTO(sandbox) *sandbox = g_new0(struct sandbox, 1);
	g_autoptr(json_t) json = NULL;
	bool exists = stat(dir, &sandbox->dir) == 0;

	if (exists && known && known->dir.st_ino == sandbox->dir.st_ino &&
	    memcmp(&known->dir.st_mtim, &sandbox->dir.st_mtim, sizeof(struct timespec)) == 0) {
		*ret = g_steal_pointer(&known);
		return 0;
	}
	sandbox->is_running = exists && afs_sandbox_ask(state_dir, id, "spec", &json, err) == 0;
	if (sandbox->is_running) {
		AFS_AUTO(afs_spec) *spec = afs_spec_from_json(json);

		if (!is_of_our_store(dispatcher, spec))
			return afs_fail(
				err, EPERM,
				"sandbox %s belongs to another store than this server's: use another id", id);
		if (open_audit(state_dir, id, spec, &sandbox->audit, err) < 0)
			return afs_error_result(err);
	}
	if (heeds_pin(request) && (sandbox->is_running || !checks_pin_late(dispatcher, request)) &&
	    afs_pin_get(dispatcher->host, id, sandbox->is_running, &sandbox->pin, err) < 0 &&
	    err->code != ENOENT)
		return afs_wrap(err, "find the protocol version of %s", id);
	*ret = g_steal_pointer(&sandbox);
	return 0;
}

static int choose_version(const struct afs_dispatcher *dispatcher, const struct afs_request *request,
			  const char *pin, const struct afs_protocol **ret, struct afs_error *err)
{
	const char *id = afs_request_sandbox(request);

	if (pin && request->version && !g_str_equal(pin, request->version))
		return afs_fail(err, EPROTONOSUPPORT,
				"session %s is pinned to protocol version \"%s\", not \"%.64s\": send that, "
				"or have the operator move it with agentfs protocol pin",
				id, pin, request->version);
	if (afs_versions_find(dispatcher->versions, pin ?: request->version, ret, err) < 0)
		return pin ? afs_wrap(err,
				      "session %s is pinned to a version that the operator must add, or move "
				      "it from",
				      id)
			   : afs_error_result(err);
	return 0;
}

static int choose_timeout(const struct afs_ceiling *ceiling, struct afs_tool_call *call,
			  struct afs_error *err)
{
	const json_t *seconds = json_object_get(call->args, "timeout_seconds");
	double ms = json_number_value(seconds) * 1000;

	if (ms > (double)ceiling->timeout_max_ms)
		return afs_fail(err, EPERM,
				"the operator limits timeout_seconds to %" G_GINT64_FORMAT
				": ask for no more, or run long work in the background",
				ceiling->timeout_max_ms / 1000);
	call->timeout_ms =
		seconds ? (int64_t)MAX(ms, 1) : MIN(ceiling->sandbox->timeout_ms, ceiling->timeout_max_ms);
	return 0;
}

/* The sandbox runs whatever becomes of this, and if it fails its first call pins it. */
static void pin_started(const struct afs_dispatcher *dispatcher, json_t *started, const char *version)
{
	const char *id = afs_message_text(started, "sandbox_id");
	g_autofree char *pin = NULL;
	struct afs_error err;

	if (id && afs_pin_offer(dispatcher->host, id, version, &pin, &err) < 0)
		afs_log("pin the protocol version of %s: %s", id, err.msg);
	json_object_set_new(started, "protocol_version", afs_json_text(pin));
}

/* Ends a sandbox whose session turns out to have another version. A new fork has its parent's, and runs. */
static int check_resumed(const struct afs_dispatcher *dispatcher, const struct afs_request *request,
			 const json_t *started, const struct afs_protocol **ret_version,
			 struct afs_error *err)
{
	const char *pin = afs_json_string(started, "protocol_version");
	g_autoptr(json_t) outcome = NULL;
	struct afs_error failure;

	if (!pin || json_is_true(json_object_get(started, "created")) ||
	    choose_version(dispatcher, request, pin, ret_version, err) == 0)
		return 0;
	if (afs_sandbox_remove(dispatcher->host->settings->state_dir, afs_json_string(started, "sandbox_id"),
			       &outcome, &failure) < 0)
		afs_log("%s", failure.msg);
	return afs_error_result(err);
}

static int check_and_run(struct afs_dispatcher *dispatcher, const struct afs_request *request,
			 struct sandbox *sandbox, struct afs_tool_call *call,
			 const struct afs_protocol **ret_version, json_t **ret, struct afs_error *err)
{
	afs_tool_handler *handler = afs_tool_find(request->tool);

	if (choose_version(dispatcher, request, sandbox && heeds_pin(request) ? sandbox->pin : NULL,
			   ret_version, err) < 0)
		return afs_error_result(err);

	const struct afs_protocol *version = *ret_version;

	if (afs_protocol_check(version, request->tool, request->args, request->bytes, err) < 0 ||
	    choose_timeout(dispatcher->ceiling, call, err) < 0)
		return afs_error_result(err);
	if (!handler)
		return afs_fail(err, ENOSYS, "this program cannot run %s", request->tool);
	if (sandbox && sandbox->is_running && !sandbox->pin && heeds_pin(request) &&
	    (afs_pin_offer(dispatcher->host, call->sandbox_id, version->name, &sandbox->pin, err) < 0 ||
	     choose_version(dispatcher,
			    &(struct afs_request){ .args = request->args, .version = version->name },
			    sandbox->pin, ret_version, err) < 0))
		return afs_error_result(err);
	if (handler(call, ret, err) < 0)
		return afs_error_result(err);
	if (g_str_equal(request->tool, "sandbox_create")) {
		pin_started(dispatcher, *ret, version->name);
		return check_resumed(dispatcher, request, *ret, ret_version, err);
	}

	const json_t *forks = g_str_equal(request->tool, "fork") ? json_object_get(*ret, "sandboxes") : NULL;

	for (size_t i = 0; i < json_array_size(forks); i++)
		pin_started(dispatcher, json_array_get(forks, i), version->name);
	return 0;
}

static json_t *clipped(const char *text)
{
	g_autofree char *start = g_strndup(text, AUDITED_CHARACTERS_MAX);

	return afs_json_text(start);
}

/* What a call acted on, without what it carried: that may be large or secret, and commands have their own
 * records. */
static json_t *audited_arguments(const json_t *args)
{
	static const char *const names[] = {
		"sandbox_id", "path",       "workdir",  "name",      "from",
		"to",         "command_id", "language", "input_uri", "output_uri"
	};
	json_t *kept = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (afs_message_text(args, names[i]))
			json_object_set_new(kept, names[i], clipped(afs_message_text(args, names[i])));
	return kept;
}

/* Takes over record. An id that has no log yet gets none, or a client could fill the directory. */
static void audit(const struct afs_dispatcher *dispatcher, const struct sandbox *sandbox, const char *id,
		  json_t *record)
{
	const char *state_dir = dispatcher->host->settings->state_dir;
	struct afs_audit *log = sandbox ? sandbox->audit : NULL;
	g_autofree char *path = id && !log ? afs_audit_path(state_dir, id) : NULL;
	g_autoptr(json_t) fields = record;
	AFS_AUTO(afs_audit) *opened = NULL;
	struct afs_error err;

	if ((!log && open_audit(state_dir, path && access(path, F_OK) == 0 ? id : NO_SESSION,
				dispatcher->ceiling->sandbox, &opened, &err) < 0) ||
	    afs_audit_record(log ?: opened, "tool_call", g_steal_pointer(&fields), &err) < 0)
		afs_log("%s", err.msg);
}

int afs_dispatch(struct afs_dispatcher *dispatcher, const struct afs_request *request, int cancel_fd,
		 json_t **ret, struct afs_error *err)
{
	int64_t started_us = g_get_monotonic_time();
	const char *id = afs_request_sandbox(request), *state_dir = dispatcher->host->settings->state_dir;
	g_autofree char *dir = id ? afs_sandbox_dir(state_dir, id) : NULL;
	struct afs_tool_call call = {
		.args = request->args,
		.sandbox_id = id,
		.sandbox_dir = dir,
		.state_dir = state_dir,
		.traceparent = request->traceparent && afs_traceparent_is_valid(request->traceparent)
				       ? request->traceparent
				       : NULL,
		.ceiling = dispatcher->ceiling,
		.host = dispatcher->host,
		.patches = &dispatcher->patches,
		.cancel_fd = cancel_fd,
	};
	AFS_AUTO(sandbox) *sandbox = NULL;
	const struct afs_protocol *version = NULL;
	g_autoptr(json_t) result = NULL;
	int rc = check_sessions(dispatcher->ceiling, request, err);

	/* Not even the refusal goes to the log of a session that is out of reach. */
	if (id && !afs_ceiling_reaches(dispatcher->ceiling, id))
		id = NULL;
	if (rc == 0 && id)
		rc = learn(dispatcher, request, dir, &sandbox, err);
	rc = rc ?: check_and_run(dispatcher, request, sandbox, &call, &version, &result, err);
	if (rc < 0)
		afs_reword_error(&call, err);
	else
		afs_reword_result(&call, result);

	g_autoptr(json_t) refusal = rc < 0 ? afs_refusal_json(err) : NULL;

	audit(dispatcher, sandbox, id ?: afs_message_text(result, "sandbox_id"),
	      json_pack("{s:o, s:s?, s:o, s:b, s:O*, s:O*, s:s*, s:f}", "tool", clipped(request->tool),
			"protocol_version", version ? version->name : NULL, "arguments",
			audited_arguments(request->args), "ok", rc == 0, "error",
			json_object_get(refusal, "code"), "commit", json_object_get(result, "commit"),
			"traceparent", call.traceparent, "duration_ms",
			(double)(g_get_monotonic_time() - started_us) / 1000));
	if (sandbox && sandbox->is_running && sandbox->pin)
		keep_known(dispatcher, id, g_steal_pointer(&sandbox));
	if (rc == 0)
		*ret = g_steal_pointer(&result);
	return rc;
}
