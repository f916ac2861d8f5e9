/* Brings a snippet's input into its sandbox, and its output to the store. The host never opens a path of the
 * sandbox: files travel through init, which has only the sandbox's rights. */
#pragma once

#include "protocol/tool.h"
#include "protocol/uri.h"

/* Zero it, and set call. The rest is owned. */
struct afs_code_objects {
	const struct afs_tool_call *call;
	struct afs_uri input, output;   /* text is NULL for one that was not given */
	char *input_path, *output_path; /* in the sandbox, once prepared */

	char *host_dir, *sandbox_dir; /* for copies, where the sandbox's is in its /tmp */
	uint64_t bytes_max;
	struct afs_object_info output_before;
	json_t *refreshed; /* what taking in the session's inputs reported */
};

/* Reads the arguments "input_uri" and "output_uri", and makes no request. */
int afs_code_objects_judge(struct afs_code_objects *objects, struct afs_error *err);
/* Afterwards the input is at input_path, and the folder of output_path exists. */
int afs_code_objects_prepare(struct afs_code_objects *objects, struct afs_error *err);
/* Stores the output, and adds to the snippet's result how that and the input went. */
void afs_code_objects_deliver(struct afs_code_objects *objects, json_t *result);
/* Removes the copies. */
void afs_code_objects_clear(struct afs_code_objects *objects);
