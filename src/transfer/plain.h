/* A session's plain objects, under ID/ in its store: inputs that are copied in, and copies of output/.
 * Threads: all calls but afs_plain_free() may overlap. Those with a call wait for the store, take turns,
 * and describe a failure in call->err. */
#pragma once

#include "workspace/commits.h"

#define AFS_OUTPUT_NAME "output"
#define AFS_OUTPUT_PREFIX AFS_OUTPUT_NAME "/"

struct afs_plain;

/* Borrows store. It makes no request and starts no thread. */
struct afs_plain *afs_plain_new(struct afs_store *store, const char *session);
void afs_plain_free(struct afs_plain *plain);
AFS_DEFINE_AUTO(afs_plain, afs_plain_free)

/* Starts the listing that the first afs_plain_take_in() needs, so that it overlaps opening the session. */
void afs_plain_list_early(struct afs_plain *plain);
/* Borrows the session's workspace. All that follows needs one, which is writable unless it says otherwise. */
void afs_plain_attach(struct afs_plain *plain, struct afs_workspace *ws);

struct afs_plain_taken {
	uint64_t files, bytes;
	uint64_t conflicts; /* of the files, those that went beside what had their name */
};

/* Copies in the objects that are new or changed, without a sync. One that cannot be is a problem, and no
 * failure. observer may be NULL. */
int afs_plain_take_in(struct afs_plain *plain, struct afs_call *call, const struct afs_observer *observer,
		      struct afs_plain_taken *ret);

/* Saves the session and brings the copies of output/ up to date, unless it has neither. A file that cannot
 * be published is a problem, and no failure. After a success, all that is not a problem is published. */
int afs_plain_publish(struct afs_plain *plain, struct afs_call *call);

/* Whether there is an output/ or a copy of one. The workspace may be read-only. */
int afs_plain_has_output(struct afs_plain *plain, struct afs_call *call);

/* Whether publishing would have nothing to do and no problem. The workspace may be read-only. */
int afs_plain_is_published(struct afs_plain *plain, struct afs_call *call);

/* The objects outside output/ that the session took in, as a table from key to ETag. The workspace may be
 * read-only. */
int afs_plain_inputs(struct afs_plain *plain, struct afs_call *call, GHashTable **ret);

enum afs_plain_side {
	AFS_PLAIN_INPUTS,
	AFS_PLAIN_OUTPUT,
	AFS_PLAIN_SIDES,
};

struct afs_plain_problem {
	char *path; /* untrusted; empty if the side failed as a whole */
	char *reason;
	uint64_t stamp; /* of the content that could not be published */
};

/* What the last attempt left undone, sorted by path. The caller unrefs the array, and does not change it. */
GPtrArray *afs_plain_problems(struct afs_plain *plain, enum afs_plain_side side);
/* -EBADMSG, naming the first, if there are any. */
int afs_plain_check(struct afs_plain *plain, enum afs_plain_side side, struct afs_error *err);

/* From now until the stop, publishes files that have stopped changing. It sleeps until it hears of a commit:
 * afs_plain_on_commit() fits struct afs_workspace_config, with plain as arg. */
void afs_plain_start(struct afs_plain *plain);
void afs_plain_on_commit(void *arg);
void afs_plain_stop(struct afs_plain *plain);
