/* The right to append to one session's log, for one epoch. For one thread at a time. */
#pragma once

#include "base/parallel.h"
#include "workspace/contention.h"
#include "workspace/lease.h"

enum afs_presence {
	AFS_PRESENCE_NONE,   /* housekeeping, which is not an access and gives way to any other writer */
	AFS_PRESENCE_ACCESS, /* a short command */
	AFS_PRESENCE_LEASE,  /* a writer that stays */
};

/* The entries of a log that one host knows for its own. An opening that it may or may not have stored goes by
 * id, because another host can take that number. */
struct afs_claim {
	uint64_t epoch;
	struct afs_id opening;
};

static inline bool afs_claim_covers(const struct afs_claim *claim, const struct afs_entry *entry)
{
	return entry && (entry->epoch == claim->epoch || afs_id_equal(entry->self.id, claim->opening));
}

struct afs_writer_config {
	struct afs_store *store; /* borrowed */
	struct afs_cache *cache; /* remembers that the store passed the probe; may be NULL */
	const char *session;
	bool must_exist;  /* or -ENOENT */
	bool must_be_new; /* or -ENOTEMPTY */
	bool seen_unused; /* a listing has just found its log empty, so the first try needs none */
	struct afs_contention contention;
	enum afs_presence presence;
	struct afs_claim dead; /* of a writer known to be dead, whose lease is void */
	/* If set, the opening follows this head or is not made (-EBUSY), and no lease is looked at. */
	const struct afs_head *after;

	/* Each may be NULL. */
	/* Sees the head that an opening is about to follow, and may refuse it. */
	int (*approve)(void *arg, const struct afs_head *head, struct afs_error *err);
	/* Gets what `dead` should be if this process dies from now on, and must keep it. */
	int (*claim)(void *arg, struct afs_claim claim, struct afs_error *err);
	/* Work that needs the opening to exist, run while it is being confirmed. */
	int (*alongside)(void *arg, const struct afs_head *head, uint64_t epoch, struct afs_error *err);
	void *arg;
};

struct afs_writer {
	struct afs_store *store;
	char *session;
	uint64_t epoch, incarnation;
	bool yields;
	uint64_t number; /* of its last confirmed entry */
	struct afs_entry
		*commit; /* the manifest that the next builds on; NULL while the session has no files */
	struct afs_lease lease;    /* as the opening wrote it */
	struct afs_entry *pending; /* sent, or about to be, and not confirmed */
	GBytes *pending_stored;
};

/* Creates the next opening, and goes on only if that is the newest entry. -EBUSY: a live writer has the
 * session. */
int afs_writer_open(const struct afs_writer_config *config, struct afs_writer **ret, struct afs_error *err);
void afs_writer_free(struct afs_writer *writer);
AFS_DEFINE_AUTO(afs_writer, afs_writer_free)

/* The next entry, with a copy of the current manifest. Nothing may be pending. */
struct afs_entry *afs_writer_draft(const struct afs_writer *writer, enum afs_entry_kind kind);
/* Makes draft the pending entry. Takes frames, as afs_entry_encode() does. */
void afs_writer_stage(struct afs_writer *writer, struct afs_entry *draft, GByteArray *frames);
/* Sends the pending entry. -EEXIST: the writer has been displaced, and the entry is dropped. After any other
 * failure it stays pending, because it may yet arrive. */
int afs_writer_push(struct afs_writer *writer, struct afs_error *err);
/* Stages and pushes an entry that has no frames. */
int afs_writer_append(struct afs_writer *writer, struct afs_entry *draft, struct afs_error *err);
/* Appends a closed entry that changes nothing. The session must have files. */
int afs_writer_close(struct afs_writer *writer, struct afs_error *err);
/* Deletes the session with a tombstone, which the caller owns. Its objects are left for a collection. */
int afs_writer_bury(struct afs_writer *writer, struct afs_entry **ret, struct afs_error *err);
/* Buries a session that never got files, and removes its live object. */
int afs_writer_abandon(struct afs_writer *writer, struct afs_error *err);
