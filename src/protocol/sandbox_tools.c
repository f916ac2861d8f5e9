/* The tools that start, end and describe sandboxes. */
#include "protocol/handlers.h"
#include "protocol/results.h"
#include "sandbox/prepare.h"
#include "sandbox/sandboxes.h"
#include "workspace/history.h"
#include "workspace/log.h"

/* Leaves out the host's paths, processes and proxy. */
static json_t *describe(json_t *full)
{
	json_t *shown = afs_tool_pick(full, (const char *[]){ "state", "started", "age_ms", "idle_ms", "task",
							      "workdir", "created", "limits", "variables",
							      "inputs_error", "error", NULL });
	json_t *shares = json_array(), *share = NULL;
	size_t i = 0;

	json_object_set(shown, "sandbox_id", json_object_get(full, "id"));
	if (!json_object_get(full, "limits")) {
		json_decref(shares);
		return shown;
	}
	json_array_foreach(json_object_get(full, "shares"), i, share) json_array_append_new(
		shares, afs_tool_pick(share, (const char *[]){ "path", "writable", NULL }));
	json_object_set_new(shown, "shares", shares);
	json_object_set_new(
		shown, "network",
		afs_tool_pick(json_object_get(full, "network"), (const char *[]){ "allow", "deny", NULL }));
	return shown;
}

static json_t *describe_all(const json_t *list)
{
	json_t *shown = json_array();

	for (size_t i = 0; i < json_array_size(list); i++)
		json_array_append_new(shown, describe(json_array_get(list, i)));
	return shown;
}

static int lower(const struct afs_tool_call *call, struct afs_spec *spec, const char *argument,
		 const char *option, const char *unit, struct afs_error *err)
{
	const json_t *given = json_object_get(call->args, argument);
	char number[G_ASCII_DTOSTR_BUF_SIZE];

	if (!given)
		return 0;

	g_autofree char *value = g_strconcat(
		g_ascii_formatd(number, sizeof(number), "%.10g", json_number_value(given)), unit, NULL);

	return afs_ceiling_lower(call->ceiling, spec, option, value, err) < 0 ? afs_wrap(err, "%s", argument)
									      : 0;
}

static int narrow(const struct afs_tool_call *call, struct afs_spec *spec, struct afs_error *err)
{
	const json_t *allow = json_object_get(call->args, "allow");
	const char *task = afs_tool_text(call, "task");
	g_auto(GStrv) environment = NULL;

	if (lower(call, spec, "cpus", "cpus", "", err) < 0 ||
	    lower(call, spec, "memory_mb", "memory", "Mi", err) < 0 ||
	    lower(call, spec, "idle_ttl_seconds", "idle_ttl", "s", err) < 0 ||
	    (allow && afs_ceiling_allow(call->ceiling, spec, allow, err) < 0) ||
	    (task && afs_spec_set(spec, AFS_SPEC_OPTION, "task", task, err) < 0) ||
	    (call->traceparent &&
	     afs_spec_set(spec, AFS_SPEC_OPTION, "traceparent", call->traceparent, err) < 0) ||
	    afs_tool_environment(call, &environment, err) < 0)
		return afs_error_result(err);
	for (char **variable = environment; *variable; variable++)
		g_ptr_array_add(spec->env, g_strdup(*variable));
	return 0;
}

/* Gives an empty session something for diff to start from, and for its first command to be undone to. */
static int mark_base(const struct afs_tool_call *call, const char *session, struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:s, s:s}", "edit", "snapshot", "name", AFS_BASE_SNAPSHOT);
	g_autoptr(json_t) reply = NULL;
	int rc = afs_host_edit(call->host, session, false, request, &reply, err);

	return rc < 0 && rc != -EEXIST ? afs_wrap(err, "sandbox %s runs, but has no base", session) : 0;
}

/* The mount's own complaint is for the command line, and has lost its errno on the way. */
static int explain_parent(const struct afs_tool_call *call, const struct afs_ref_name *parent,
			  struct afs_error *err)
{
	AFS_AUTO_HEAD head = { 0 };
	struct afs_error ignored;

	if (afs_head_read(call->host->store, parent->session, &head, &ignored) == 0 &&
	    (!head.commit || (parent->at && !afs_history_find(head.commit, parent->at))))
		return afs_fail(err, ENOENT,
				"there is no %s to start from: from names a session or its snapshot",
				afs_tool_text(call, "from"));
	return afs_error_result(err);
}

int afs_tool_sandbox_create(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	if (call->ceiling->pod)
		return afs_fail(err, EPERM, "a pod has one sandbox, which sandbox_list names");

	AFS_AUTO(afs_spec) *spec = afs_ceiling_spec(call->ceiling);
	const char *from = afs_tool_text(call, "from");
	struct afs_source_report report = { 0 };
	g_autoptr(json_t) description = NULL;
	struct afs_ref_name parent;

	if (from && afs_ref_name_parse(from, &parent, err) < 0)
		return afs_wrap(err,
				"from names a session, as SESSION or SESSION@SNAPSHOT, and never a path");
	/* afs_sandbox_prepare() would take it for a path if the host had one of that name. */
	if (from)
		g_clear_pointer(&spec->from, g_free);
	spec->id = g_strdup(call->sandbox_id);
	if (!spec->id)
		afs_ceiling_name(call->ceiling, spec);
	if (narrow(call, spec, err) < 0 || afs_sandbox_prepare(call->host, spec, NULL, &report, err) < 0)
		return afs_error_result(err);
	if (from) {
		spec->from = g_strdup(from);
		spec->fork_of = g_strdup(from);
	}
	if (afs_sandbox_start(spec, NULL, &description, err) < 0)
		return from ? explain_parent(call, &parent, err) : afs_error_result(err);
	if (!spec->from && json_is_true(json_object_get(description, "created")) &&
	    mark_base(call, spec->id, err) < 0)
		return afs_error_result(err);
	*ret = describe(description);
	return 0;
}

int afs_tool_sandbox_list(struct afs_tool_call *call, json_t **ret, G_GNUC_UNUSED struct afs_error *err)
{
	g_autoptr(json_t) list = afs_sandbox_list(call->state_dir, false);
	json_t *shown = json_array();

	for (size_t i = 0; i < json_array_size(list); i++) {
		g_autoptr(json_t) all = describe(json_array_get(list, i));

		if (!afs_ceiling_reaches(call->ceiling, afs_json_string(all, "sandbox_id") ?: ""))
			continue;
		json_array_append_new(shown,
				      afs_tool_pick(all, (const char *[]){ "sandbox_id", "state", "started",
									   "idle_ms", "task", NULL }));
	}
	*ret = json_pack("{s:o}", "sandboxes", shown);
	return 0;
}

static int ask(const struct afs_tool_call *call, const char *command, json_t **ret, struct afs_error *err)
{
	g_autoptr(json_t) description = NULL;
	int rc = afs_sandbox_ask(call->state_dir, call->sandbox_id, command, &description, err);

	if (rc == 0)
		*ret = describe(description);
	return afs_tool_explain(call, rc, err);
}

int afs_tool_sandbox_inspect(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	return ask(call, "inspect", ret, err);
}

int afs_tool_sandbox_pause(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	return ask(call, "pause", ret, err);
}

int afs_tool_sandbox_resume(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	return ask(call, "resume", ret, err);
}

int afs_tool_sandbox_destroy(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	g_autoptr(json_t) outcome = NULL;
	int rc = afs_sandbox_remove(call->state_dir, call->sandbox_id, &outcome, err);

	if (rc == 0)
		*ret = json_pack("{s:s, s:O?, s:O?}", "sandbox_id", call->sandbox_id, "durable",
				 json_object_get(outcome, "durable"), "why_not_durable",
				 json_object_get(outcome, "save_error"));
	return afs_tool_explain(call, rc, err);
}

int afs_tool_fork(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	const json_t *given = json_object_get(call->args, "new_ids");
	size_t count = given ? json_array_size(given) : 1;
	g_autofree const char **ids = g_new(const char *, count);
	AFS_AUTO(afs_spec) *named = afs_spec_new();
	g_autoptr(json_t) report = NULL;

	afs_ceiling_name(call->ceiling, named);
	for (size_t i = 0; i < count; i++)
		ids[i] = given ? json_string_value(json_array_get(given, i)) : named->id;

	int rc = afs_sandbox_clone(call->state_dir, call->sandbox_id, ids, count, &report, err);

	if (rc < 0)
		return afs_tool_explain(call, rc, err);

	const json_t *made = json_object_get(report, "sandboxes"),
		     *failed = json_object_get(report, "failed");

	if (json_array_size(made) == 0)
		return afs_fail(err, EIO, "no fork started: %s",
				afs_json_string(json_array_get(failed, 0), "error"));
	*ret = json_pack("{s:s, s:O, s:o, s:o}", "source", call->sandbox_id, "commit",
			 json_object_get(report, "commit"), "sandboxes", describe_all(made), "failed",
			 describe_all(failed));
	return 0;
}
