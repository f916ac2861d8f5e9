/* The daemon of one mount. One a process, since it takes the signals. */
#pragma once

#include "base/settings.h"
#include "control/control.h"
#include "store/store.h"

struct afs_daemon;

/* All of it is borrowed, and must outlive the daemon. Freeing the daemon may abort the store. */
struct afs_daemon_config {
	const struct afs_settings *settings;
	struct afs_store *store;
	const char *session;      /* NULL for a shared mount of the store's plain objects */
	struct afs_store *bucket; /* for a shared mount: the store at afs_bucket_url() */
	const char *at;           /* a commit or snapshot to mount read-only, or NULL */
	const char *mount_point;
};

/* Opens the session and mounts it. A failure leaves no mount. Starts threads, so fork first. */
int afs_daemon_start(const struct afs_daemon_config *config, struct afs_daemon **ret, struct afs_error *err);

/* What is mounted where: session, mount_point, store, created, read_only, pid and log. The caller owns it. */
json_t *afs_daemon_describe(const struct afs_daemon *daemon);

/* Leaves the terminal: from here on, standard error is the session's log file. */
void afs_daemon_detach(struct afs_daemon *daemon);

/* Serves until an unmount, SIGTERM, SIGINT or SIGHUP, then saves everything, waiting out an outage unless a
 * second signal comes. Fails, having logged why, if anything is not in the store. */
int afs_daemon_run(struct afs_daemon *daemon);

void afs_daemon_free(struct afs_daemon *daemon);
AFS_DEFINE_AUTO(afs_daemon, afs_daemon_free)
