/* The lower layers word their failures for someone at the host's command line. These fit them for a model:
 * the host's directories get placeholders, and advice names tools. */
#pragma once

#include "protocol/tool.h"

void afs_reword_error(const struct afs_tool_call *call, struct afs_error *err);
/* For the members of result that tell of a failure. */
void afs_reword_result(const struct afs_tool_call *call, json_t *result);
