/* What the store holds, in the model's terms, and the checks of the promises against it. */
#pragma once

#include "host.h"
#include "workspace/entry.h"

#define SIM_SNAPSHOTS 3

extern const char *const sim_snapshots[SIM_SNAPSHOTS];

void sim_ledger_begin(void);

/* Checks an object at the moment it is stored. replaced is NULL if the key is new. */
void sim_ledger_stored(struct sim_process *sender, const char *key, GBytes *body, GBytes *replaced);
/* Checks that an object which has just been deleted was not needed. */
void sim_ledger_removed(const char *key);
/* Reads every retained commit of every session. */
void sim_ledger_check_history(void);

/* The version in a session's newest commit; 0 if it has none. */
unsigned sim_head_version(const char *session);
/* How often it has been deleted with files. */
unsigned sim_deletions(const char *session);
/* Whether the session has that version's work, or had it when it was deleted. */
bool sim_was_saved(const char *session, unsigned version);
/* Sorted, rescues included. The caller frees only the list. */
GList *sim_used_ids(void);
unsigned sim_commit_version(const char *session, uint64_t number);
uint64_t sim_newest_epoch(const char *session);
/* NULL if the session has no files. */
const struct afs_entry *sim_manifest(const char *session);
/* Whether its session still retains the commit that the process has open. */
bool sim_is_retained(const struct sim_process *process);
/* Who made the first commit since the id was last deleted. */
const struct sim_process *sim_founder(const char *session);
/* 0 if manifest, which may be NULL, has no such snapshot. */
uint64_t sim_snapshot_commit(const struct afs_entry *manifest, const char *name);
