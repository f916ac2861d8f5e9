/* What init's builtins offer, so they work in any image. Nothing here prints. dir is the sandbox's directory,
 * and the caller owns *ret. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

/* An array of {"pid", "parent", "state", "cpu_ms", "memory_bytes", "command"}, with the pids seen inside. */
int afs_exec_list_processes(const char *dir, json_t **ret, struct afs_error *err);

struct afs_copy_request {
	bool inwards;
	/* As for cp -r; a source that ends in "/." stands for its content. The one inside is resolved there,
	 * from the workspace, so no link can lead to the host. */
	const char *source, *destination;
	uint64_t bytes_max; /* that it writes on the host; 0 for no limit */
	bool keep_git;      /* on the way out */
};

/* The result is a command's, with "files_copied", "bytes_copied", "skipped" and "skipped_git". SIGPIPE must
 * be ignored. */
int afs_exec_copy(const char *dir, const struct afs_copy_request *request, json_t **ret,
		  struct afs_error *err);
