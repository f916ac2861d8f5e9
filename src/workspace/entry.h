/* One entry of a session's log, and its stored form. Reference-counted; immutable once it is shared. */
#pragma once

#include "workspace/view.h"

/* Openings and tombstones are exactly this long and the others longer, so a listing tells them apart. */
#define AFS_ENTRY_HEADER_SIZE 96
#define AFS_DELTA_MAX (4 * AFS_MIB) /* so that a manifest that was read can always be written again */
#define AFS_LABEL_MAX 255
#define AFS_SNAPSHOT_NAME_MAX 128

enum afs_entry_kind {
	AFS_ENTRY_OPENING = 1, /* a writer begins */
	AFS_ENTRY_COMMIT,
	AFS_ENTRY_CLOSED, /* a commit after which its writer stopped */
	AFS_ENTRY_TOMBSTONE,
};

struct afs_commit_id {
	uint64_t number; /* 0: none */
	struct afs_id id;
};

/* How far into which journal a commit reaches. Commits with equal lineage hold the same files. */
struct afs_lineage {
	struct afs_id journal;
	uint64_t sequence;
};

static inline bool afs_lineage_equal(struct afs_lineage a, struct afs_lineage b)
{
	return a.sequence == b.sequence && afs_id_equal(a.journal, b.journal);
}

struct afs_retained {
	struct afs_commit_id commit;
	struct afs_lineage lineage;
	int64_t time_ms;
	int64_t displaced_ms;          /* when its writer was taken over, or 0 */
	char label[AFS_LABEL_MAX + 1]; /* why it was made; empty for a commit in passing */
};

struct afs_snapshot {
	char name[AFS_SNAPSHOT_NAME_MAX + 1];
	uint64_t commit;
};

/* What a session was forked from, and so has pinned. */
struct afs_origin {
	char session[AFS_SESSION_ID_MAX + 1]; /* empty if it was not */
	struct afs_commit_id commit;
	uint64_t pin_epoch;
};

struct afs_entry {
	enum afs_entry_kind kind;
	bool yields; /* its writer is housekeeping, which any other may displace */
	struct afs_commit_id self;
	uint64_t epoch;       /* the number of its writer's opening */
	uint64_t incarnation; /* the first epoch since the id was last deleted */
	int64_t time_ms;
	struct afs_commit_id base; /* an opening's: the last entry that has a manifest */

	/* The manifest, which commits and closed entries have: */
	struct afs_state state;
	struct afs_lineage lineage;
	uint64_t loose_entries, loose_bytes; /* data left in log entries since the last checkpoint */
	GArray *retained;                    /* oldest first; the last holds the same files as this entry */
	GArray *snapshots;
	struct afs_origin origin;
	bool kept; /* exempt from expiry */
};

static inline bool afs_entry_has_manifest(const struct afs_entry *entry)
{
	return entry->kind == AFS_ENTRY_COMMIT || entry->kind == AFS_ENTRY_CLOSED;
}

/* With a copy of the manifest of `from`; with NULL, that of a session with no files. */
struct afs_entry *afs_entry_new(const struct afs_entry *from);
struct afs_entry *afs_entry_ref(struct afs_entry *entry);
void afs_entry_unref(struct afs_entry *entry);
AFS_DEFINE_AUTO(afs_entry, afs_entry_unref)

void afs_state_assign(struct afs_state *to, const struct afs_state *from);
/* content is that of a leaf page. One with no records leaves no delta. */
void afs_state_set_delta(struct afs_state *state, const GByteArray *content);
/* Makes `to` hold the files of `from`, and leaves its history alone. */
void afs_entry_copy_files(struct afs_entry *to, const struct afs_entry *from);

/* Takes frames: NULL, or room for the header followed by the entry's data frames. */
GBytes *afs_entry_encode(const struct afs_entry *entry, GByteArray *frames);
/* -EBADMSG: damaged. -EPROTONOSUPPORT: written by a later release. */
int afs_entry_decode(GBytes *stored, struct afs_entry **ret, struct afs_error *err);
