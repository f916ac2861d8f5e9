/* What we ask of the kernel in the reply to FUSE_INIT. We amend libfuse's reply on its way out, because
 * libfuse 3.14 cannot ask for parallel directory operations or for HANDLE_KILLPRIV_V2. */
#pragma once

#include <stdbool.h>

#include "fs/libfuse.h"

/* The most data in one request or reply. */
#define AFS_TRANSFER_MAX ((size_t)1 << 20)

void afs_handshake_amend(const struct fuse_init_in *offer, bool sees_opens, struct fuse_init_out *reply);
