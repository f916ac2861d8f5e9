/* The Content-Type of a plain object. */
#pragma once

/* By the name's suffix, in any case. A constant string; application/octet-stream if the suffix is unknown. */
const char *afs_content_type(const char *path);
