/* The supervisor of a sandbox that Kubernetes runs: see docs/pods.md. */
#pragma once

#include "sandbox/spec.h"

/* How long a pod may take from asking its node's daemon to starting its agent. */
#define AFS_POD_START_S 600

/* All is borrowed. */
struct afs_sidecar_config {
	const struct afs_spec *spec; /* configured, and with no id */
	const char *volume;          /* canonical */
	json_t *task;                /* as in volume.h. With no "id", the pod is warm */
	uid_t uid;                   /* of the agent, and its group */
	int64_t drain_timeout_ms;
	bool of_node;      /* no signal comes when the pod is deleted */
	bool fence;        /* keeps uid to loopback in our network namespace, which must be the pod's */
	const char *proxy; /* the host to which the agent's 127.0.0.1:AFS_PROXY_PORT leads, or NULL */
};

/* Runs to the task's end, with audit records on standard output. After SIGTERM it serves until the agent has
 * gone. SIGHUP leaves the task to a successor. Fails if anything is unsaved. */
int afs_sidecar_run(const struct afs_sidecar_config *config, struct afs_error *err);

/* With a task, gives it to a warm pod, and returns the sandbox's description. With NULL, succeeds if the
 * agent may start. */
int afs_sidecar_ask(const char *state_dir, const char *volume, json_t *task, json_t **ret,
		    struct afs_error *err);

/* Runs a sidecar for each directory in config's volume whose pod asks for one, until SIGTERM. Call it with
 * one thread. It returns in the sidecars' processes too. */
int afs_pod_node_run(const struct afs_sidecar_config *config, struct afs_error *err);
/* The pod's side of that. Returns once the agent may start. */
int afs_pod_node_request(const char *volume, const json_t *task, struct afs_error *err);
