/* The system calls that a sandbox is refused. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* The "linux.seccomp" of an OCI configuration. The caller owns it. */
json_t *afs_seccomp_profile(bool gvisor);
