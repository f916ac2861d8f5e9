/* The commands that run in a Kubernetes pod, or for one. */
#include <stdlib.h>

#include "sandbox/pod/sidecar.h"
#include "sandbox/pod/volume.h"
#include "sandbox/root/root.h"
#include "sandbox_options.h"

#define DRAIN_TIMEOUT_MS 60000

static const char *volume = AFS_SANDBOX_WORKSPACES;
static const char *proxy;
static bool fence;
static uint64_t uid = AFS_SANDBOX_UID;
static int64_t drain_timeout_ms = DRAIN_TIMEOUT_MS;
static struct command_option sidecar_options[SANDBOX_OPTIONS_MAX], node_options[SANDBOX_OPTIONS_MAX],
	task_options[SANDBOX_OPTIONS_MAX];

/* With only the options that were given, so that the sidecar's own stand for the rest. */
static int read_task(const struct invocation *invocation, json_t **ret, struct afs_error *err)
{
	AFS_AUTO(afs_spec) *spec = afs_spec_new();
	AFS_AUTO(afs_spec) *trial = NULL;
	g_autoptr(json_t) given = given_spec_options();
	g_autoptr(json_t) task = json_object();

	if (apply_spec_options(spec, AFS_SPEC_TASK, err) < 0)
		return afs_error_result(err);

	g_autoptr(json_t) all = afs_spec_to_json(spec);

	for (void *member = json_object_iter(given); member; member = json_object_iter_next(given, member)) {
		g_autofree char *name = g_strdelimit(g_strdup(json_object_iter_key(member)), "-", '_');

		json_object_set(task, name, json_object_get(all, name));
	}
	if (invocation->operands->len == 0 && json_object_size(task) > 0)
		return afs_fail(err, EINVAL, "a warm pod gets those options later, from agentfs pod attach");
	if (invocation->operands->len > 0) {
		json_object_set_new(task, "id", afs_json_text(invocation->operands->pdata[0]));
		if (afs_pod_task_apply(spec, task, &trial, err) < 0)
			return afs_error_result(err);
	}
	*ret = g_steal_pointer(&task);
	return 0;
}

static int serve(struct invocation *invocation, const char *dir, json_t *task,
		 int (*run)(const struct afs_sidecar_config *, struct afs_error *), struct afs_error *err)
{
	AFS_AUTO(afs_spec) *spec = afs_spec_new();
	g_autofree char *canonical = realpath(dir, NULL);
	struct afs_sidecar_config config = { .spec = spec,
					     .volume = canonical,
					     .task = task,
					     .uid = (uid_t)uid,
					     .drain_timeout_ms = drain_timeout_ms,
					     .fence = fence,
					     .proxy = proxy };

	if (!canonical)
		return afs_fail_errno(err, "the volume %s", dir);
	if (uid == 0 || uid > INT32_MAX)
		return afs_fail(err, EINVAL, "--uid is from 1 to %d: the agent cannot be root", INT32_MAX);
	if (afs_settings_complete(&invocation->settings, err) < 0)
		return afs_error_result(err);
	/* The default store would go with the container. */
	if (!invocation->settings.store)
		return afs_fail(err, EINVAL, "name the store, with --store or AGENTFS_STORE");
	if (afs_spec_configure(spec, &invocation->settings, err) < 0 ||
	    apply_spec_options(spec, AFS_SPEC_POD, err) < 0)
		return afs_error_result(err);
	g_free(spec->runtime);
	spec->runtime = g_strdup("kubernetes");
	g_clear_pointer(&spec->image, g_free);
	return run(&config, err);
}

static int run_sidecar(struct invocation *invocation)
{
	g_autoptr(json_t) task = json_object();
	struct afs_error err;

	if (invocation->operands->len > 0)
		json_object_set_new(task, "id", afs_json_text(invocation->operands->pdata[0]));
	return exit_status(serve(invocation, volume, task, afs_sidecar_run, &err), &err);
}

static int run_node(struct invocation *invocation)
{
	struct afs_error err;

	return exit_status(serve(invocation, invocation->operands->pdata[0], NULL, afs_pod_node_run, &err),
			   &err);
}

static int ask(struct invocation *invocation, json_t *task, json_t **ret, struct afs_error *err)
{
	return afs_settings_complete(&invocation->settings, err)
		       ?: afs_sidecar_ask(invocation->settings.state_dir, volume, task, ret, err);
}

static int run_ready(struct invocation *invocation)
{
	g_autoptr(json_t) reply = NULL;
	struct afs_error err;

	if (ask(invocation, NULL, &reply, &err) < 0)
		return report_failure(&err);
	if (*text_of(reply, "id"))
		print_line("serving session %s", text_of(reply, "id"));
	else
		print_line("warm");
	return EXIT_SUCCESS;
}

static int run_attach(struct invocation *invocation)
{
	g_autoptr(json_t) task = NULL;
	g_autoptr(json_t) description = NULL;
	struct afs_error err;

	if (read_task(invocation, &task, &err) < 0 || ask(invocation, task, &description, &err) < 0)
		return report_failure(&err);
	if (invocation->json)
		print_json(description);
	else
		announce_sandbox(stdout, description);
	return EXIT_SUCCESS;
}

static int run_request(struct invocation *invocation)
{
	g_autoptr(json_t) task = NULL;
	struct afs_error err;

	return exit_status(read_task(invocation, &task, &err) ?: afs_pod_node_request(volume, task, &err),
			   &err);
}

/* clang-format off */
#define VOLUME_OPTION { "workspace", 0, "DIR", "the pod's volume (default /workspace)", .text = &volume }
#define SERVING_OPTIONS \
	{ "uid", 0, "NUMBER", "the agent's user and group (default 1000)", .count = &uid }, \
	{ "drain-timeout", 0, "DURATION", "how long to wait for the store at the end (default 60s)", \
	  .duration_ms = &drain_timeout_ms }
/* clang-format on */

static const struct command_option volume_options[] = { VOLUME_OPTION, { 0 } };

__attribute__((constructor)) static void offer_options(void)
{
	static const struct command_option sidecar_own[] = {
		VOLUME_OPTION,
		SERVING_OPTIONS,
		{ "fence", 0, NULL, "keep the agent's user to loopback; only in a pod's own network",
		  .flag = &fence },
		{ "proxy", 0, "HOST", "lead the agent's 127.0.0.1:3128 to that port of HOST",
		  .text = &proxy },
		{ 0 },
	};
	static const struct command_option node_own[] = { SERVING_OPTIONS, { 0 } };

	offer_spec_options(sidecar_options, sidecar_own, AFS_SPEC_POD);
	offer_spec_options(node_options, node_own, AFS_SPEC_POD);
	offer_spec_options(task_options, volume_options, AFS_SPEC_TASK);
}

const struct command pod_sidecar_command = {
	.name = "pod sidecar",
	.operands = "[SESSION]",
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE,
	.options = sidecar_options,
	.summary = "Mount a session for a pod's agent, and run its commands",
	.run = run_sidecar,
};

const struct command pod_ready_command = {
	.name = "pod ready",
	.operands = "",
	.scopes = AFS_SCOPE_STORE,
	.options = volume_options,
	.summary = "Succeed if the pod's agent may start",
	.run = run_ready,
};

const struct command pod_attach_command = {
	.name = "pod attach",
	.operands = "SESSION",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = task_options,
	.summary = "Give a warm pod its session",
	.run = run_attach,
};

const struct command pod_node_command = {
	.name = "pod node",
	.operands = "DIR",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE,
	.options = node_options,
	.summary = "Be the sidecar of each pod that has its volume in DIR",
	.run = run_node,
};

const struct command pod_request_command = {
	.name = "pod request",
	.operands = "[SESSION]",
	.operands_max = 1,
	.options = task_options,
	.summary = "Ask the node's daemon to serve this pod, and wait for it",
	.run = run_request,
};
