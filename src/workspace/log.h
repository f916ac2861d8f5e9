/* Reads and creates the entries of a session's log. */
#pragma once

#include "workspace/entry.h"

struct afs_head {
	struct afs_entry *newest; /* NULL if the id was never used */
	struct afs_entry
		*commit;     /* what holds its files: newest, or an opening's base. NULL if it has none. */
	int64_t modified_ms; /* of newest, by the store's clock */
};

void afs_head_clear(struct afs_head *head);
void afs_head_assign(struct afs_head *to, const struct afs_head *from);
#define AFS_AUTO_HEAD __attribute__((cleanup(afs_head_clear))) struct afs_head

/* Replaces what head holds. */
int afs_head_read(struct afs_store *store, const char *session, struct afs_head *head, struct afs_error *err);
/* The same for a head of that session, which is kept if its entry is still the newest. */
int afs_head_refresh(struct afs_store *store, const char *session, struct afs_head *head,
		     struct afs_error *err);
/* As afs_head_read(), but a session with no files is -ENOENT. */
int afs_head_read_existing(struct afs_store *store, const char *session, struct afs_head *head,
			   struct afs_error *err);
int afs_fail_no_session(struct afs_error *err, const struct afs_store *store, const char *session);

int afs_fail_not_retained(struct afs_error *err, const char *session, const char *at);

/* The number is 0 for an empty log. ret_modified_ms may be NULL. */
int afs_log_newest(struct afs_store *store, const char *session, uint64_t *ret_number,
		   int64_t *ret_modified_ms, struct afs_error *err);
/* For both, -ESTALE: it has been collected. */
int afs_log_read_entry(struct afs_store *store, const char *session, uint64_t number, struct afs_entry **ret,
		       struct afs_error *err);
int afs_log_read_commit(struct afs_store *store, const char *session, struct afs_commit_id commit,
			struct afs_entry **ret, struct afs_error *err);
/* The commit of head that `at` names (a number or a snapshot; NULL for the newest). -ENOENT: not retained. */
int afs_log_resolve(struct afs_store *store, const char *session, const struct afs_head *head, const char *at,
		    struct afs_entry **ret, struct afs_error *err);

/* Safe to repeat with the same arguments. -EEXIST: another entry has the number. After any other failure
 * the entry may exist, now or later. */
int afs_log_create(struct afs_store *store, const char *session, struct afs_commit_id self, GBytes *stored,
		   struct afs_error *err);
