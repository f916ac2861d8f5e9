/* This host's mounts, sandboxes, sweeps and leftovers as Prometheus metrics. None of it uses the network. */
#pragma once

#include "base/error.h"

/* The caller frees *ret. Daemons are asked at once, and one that is silent costs a few seconds. */
int afs_metrics_gather(const char *state_dir, char **ret, struct afs_error *err);
