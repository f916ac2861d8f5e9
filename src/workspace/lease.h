/* A session's `live` object. Its date is the last access, and its body spares a live writer from a
 * careless second mount. Safety rests on the log alone. */
#pragma once

#include "workspace/log.h"

#define AFS_LEASE_RENEW_MS 30000
#define AFS_LEASE_LAPSE_MS 90000

struct afs_lease {
	uint64_t epoch; /* 0 if the object is missing or makes no sense */
	bool held;
	char holder[128];
	struct afs_object_info object; /* modified_ms is 0 if it is missing */
};

/* A body that is not a lease reads as a free one. */
void afs_lease_parse(struct afs_bytes body, struct afs_lease *lease);
int afs_lease_read(struct afs_store *store, const char *session, struct afs_lease *ret,
		   struct afs_error *err);
/* Writes lease's epoch and held under this process's name, and updates lease->object. */
int afs_lease_write(struct afs_store *store, const char *session, struct afs_lease *lease,
		    const struct afs_put *condition, struct afs_error *err);

/* Records an access by a reader. A lease that holds is left alone. Failure is no reason not to read. */
void afs_lease_touch(struct afs_store *store, const char *session);

/* How much longer the writer of head's newest entry counts as alive: 0 if it has closed, lapsed or
 * yields. Fills ret_lease unless it has closed or yields. */
int afs_lease_time_left(struct afs_store *store, const char *session, const struct afs_head *head,
			struct afs_lease *ret_lease, int64_t *ret_ms, struct afs_error *err);

/* Gives the session of head a live object if it has none. */
int afs_lease_restore(struct afs_store *store, const char *session, const struct afs_head *head,
		      struct afs_error *err);
