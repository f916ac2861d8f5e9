/* What the store holds, in the model's terms, and the checks of the promises against it. */
#pragma once

#include "host.h"

void sim_ledger_begin(void);

/* Checks an object at the moment it is stored. replaced is NULL if the key is new. */
void sim_ledger_stored(const struct sim_process *sender, const char *key, GBytes *body, GBytes *replaced);

/* The version in a session's newest commit; 0 if it has none. */
unsigned sim_head_version(const char *session);
unsigned sim_commit_version(const char *session, uint64_t number);
uint64_t sim_newest_epoch(const char *session);

/* P3, when `process` has just opened its session for writing. */
void sim_check_replayed(const struct sim_process *process);
/* P6, when `process` has been displaced and says that its unsaved work is `where`. */
void sim_check_rescued(const struct sim_process *process, const char *where);
/* P3 and P6, once every host has dealt with its journals. */
void sim_check_nothing_lost(void);
