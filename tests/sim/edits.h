/* Snapshots, rollbacks and labelled commits, made through a mount. */
#pragma once

#include "host.h"

/* Makes one at random, unless one is under way. alone: no other actor changes the mount's files meanwhile. */
void sim_edit(struct sim_process *process, bool alone);

bool sim_may_roll_back(const struct sim_process *process);
/* Moves the process's version on, if a rollback has taken effect. */
void sim_follow_rollback(struct sim_process *process);

/* A retained commit's number or a snapshot's name, which may not exist. The caller frees it. */
char *sim_any_commit(const char *session);
