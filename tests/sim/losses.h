/* Checks that the work of each process ends up where the promises say. */
#pragma once

#include "host.h"

/* P3, when `process` has just opened its session for writing. */
void sim_check_replayed(const struct sim_process *process);
/* P6, when `process` has been displaced and says that its unsaved work is `where`. */
void sim_check_rescued(const struct sim_process *process, const char *where);
/* P3 and P6, once every host has dealt with its journals. */
void sim_check_nothing_lost(void);

/* Without faults or rivals, nothing may fail. */
void sim_require_cause(const struct sim_process *process, const struct afs_error *err);
