/* The part of creating a sandbox that needs the store or an archive. Nothing here prints. Threads: calls on
 * different specs may overlap. */
#pragma once

#include "host/host.h"
#include "sandbox/spec.h"
#include "transfer/source.h"

/* Checks the spec and completes it: its id, runtime, network and image. If it is to start from a directory or
 * an archive, this imports that, and fills ret_report. source may be NULL, or holds how to. */
int afs_sandbox_prepare(const struct afs_host *host, struct afs_spec *spec,
			const struct afs_source_config *source, struct afs_source_report *ret_report,
			struct afs_error *err);

/* Sets the spec's network from its rules. */
int afs_sandbox_resolve_network(const struct afs_settings *settings, struct afs_spec *spec,
				struct afs_error *err);

/* -EINVAL if the spec has a malformed one. */
int afs_sandbox_check_traceparent(const struct afs_spec *spec, struct afs_error *err);
