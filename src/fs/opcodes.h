/* Names of FUSE requests, for statistics and the log. */
#pragma once

#include <stdint.h>

#define AFS_OPCODE_LIMIT 64

/* "other" for one that we never serve. */
const char *afs_opcode_name(uint32_t opcode);
