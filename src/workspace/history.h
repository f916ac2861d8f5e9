/* Which commits a session retains. */
#pragma once

#include "workspace/entry.h"

/* What a session was first imported or forked from. */
#define AFS_BASE_SNAPSHOT "base"
/* With a command's id after them, these name the files that it found, and those that it left. */
#define AFS_HISTORY_BEFORE "before:"
#define AFS_HISTORY_AFTER "after:"

#define AFS_HISTORY_RECENT 16    /* of any kind, so that a reader's commit outlives the next few */
#define AFS_HISTORY_LABELLED 100 /* made by a sync, an unmount or a command */
#define AFS_HISTORY_DISPLACED 100
#define AFS_HISTORY_DISPLACED_MS ((int64_t)7 * 24 * 3600 * 1000)

/* The commit that holds the entry's own files; NULL for a session that has none. */
struct afs_retained *afs_history_newest(const struct afs_entry *entry);
/* By number, by snapshot name, or by command. NULL if it is not retained. */
const struct afs_retained *afs_history_find(const struct afs_entry *entry, const char *name);
const struct afs_retained *afs_history_find_number(const struct afs_entry *entry, uint64_t number);
/* The newest commit that reaches into that journal, or NULL. */
const struct afs_retained *afs_history_find_journal(const struct afs_entry *entry, struct afs_id journal);
/* The newest commit that holds those files, or NULL. Repacking makes several, and then one with a label comes
 * first, since it stays longer. */
const struct afs_retained *afs_history_find_lineage(const struct afs_entry *entry,
						    struct afs_lineage lineage);

/* Whether it is retained for another reason than being recent: it has a name, or its writer was taken over.
 */
bool afs_history_is_lasting(const struct afs_entry *entry, const struct afs_retained *item);
/* Keeps only what is lasting. The entry must then be appended. */
void afs_history_drop(struct afs_entry *entry);

/* Lists the entry itself as a commit, and drops those that fall out of the bounds. */
void afs_history_append(struct afs_entry *entry);
/* Labels the newest commit, unless it has a label. */
void afs_history_label(struct afs_entry *entry, const char *label);
