/* What every daemon does for its control socket. Each reply starts with afs_daemon_describe(). */
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include "base/system.h"
#include "fs/daemon_internal.h"
#include "fs/mount_point.h"
#include "store/prices.h"

/* Runs step unless the daemon is closing, which is -ESHUTDOWN. */
int afs_daemon_while_mounted(struct afs_daemon *daemon, afs_mounted_step *step, json_t *reply,
			     struct afs_error *err)
{
	G_GNUC_UNUSED g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&daemon->in_use);

	json_object_update_new(reply, afs_daemon_describe(daemon));
	if (daemon->closing)
		return afs_fail(err, ESHUTDOWN, "the %s is being unmounted",
				daemon->config.session ? "session" : "prefix");
	return step(daemon, reply, err);
}

static int await_close(struct afs_daemon *daemon, struct afs_error *err)
{
	AFS_LOCKED(&daemon->lock);
	while (daemon->close_attempts == 0)
		g_cond_wait(&daemon->close_tried, &daemon->lock);
	*err = daemon->close_result;
	return -err->code;
}

bool afs_daemon_is_closing(void *arg)
{
	const struct afs_daemon *daemon = arg;

	return daemon->closing;
}

int afs_daemon_bring_in_mapped(struct afs_daemon *daemon, struct afs_error *err)
{
	AFS_LOCKED(&daemon->mount_lock);

	return afs_daemon_flush_mapped(daemon, err);
}

int afs_daemon_sync_by(struct afs_daemon *daemon, afs_mounted_step *step, json_t *reply,
		       struct afs_error *err)
{
	int rc = afs_daemon_while_mounted(daemon, step, reply, err);

	/* Closing saves everything too. */
	if (rc < 0 && daemon->closing)
		rc = await_close(daemon, err);
	json_object_set_new(reply, "durable", json_boolean(rc == 0));
	return rc;
}

static int unmount(struct afs_daemon *daemon, G_GNUC_UNUSED json_t *reply, struct afs_error *err)
{
	AFS_LOCKED(&daemon->mount_lock);
	/* For copies of the mount in other namespaces, which do not make it busy and end with the daemon. If
	 * this fails and there is such a copy, closing will say so. */
	bool flushed = afs_daemon_flush_mapped(daemon, err) == 0;

	if (afs_unmount(afs_control_dir(daemon->control), false, err) < 0)
		return afs_error_result(err);
	daemon->flushed_for_good = flushed;
	eventfd_write(daemon->stop_fd, 1);
	return 0;
}

int afs_daemon_run_umount(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply,
			  struct afs_error *err)
{
	int rc = afs_daemon_while_mounted(arg, unmount, reply, err);

	if (rc == 0 || rc == -ESHUTDOWN)
		rc = await_close(arg, err);
	json_object_set_new(reply, "durable", json_boolean(rc == 0));
	return rc;
}

void afs_json_set_count(json_t *object, const char *name, uint64_t count)
{
	json_object_set_new(object, name, json_integer((json_int_t)count));
}

static void add_store_stats(json_t *reply, const struct afs_daemon_config *config)
{
	struct afs_store *store = config->store;
	struct afs_store_stats stats = afs_store_read_stats(store);

	/* A shared mount reaches its locks through a second store. */
	if (config->bucket)
		afs_store_stats_add(&stats, afs_store_read_stats(config->bucket));
	json_object_set_new(reply, "requests", afs_json_requests(&stats));
	afs_json_set_count(reply, "retries", stats.retries);
	afs_json_set_count(reply, "bytes_read", stats.bytes_read);
	afs_json_set_count(reply, "bytes_written", stats.bytes_written);
	json_object_set_new(reply, "estimated_cost_usd", json_real(afs_requests_usd(store, &stats)));
}

static void add_fuse_stats(json_t *reply, struct afs_loop *loop)
{
	struct afs_loop_stats stats = afs_loop_read_stats(loop);
	json_t *requests = json_object();

	for (uint32_t opcode = 0; opcode < AFS_OPCODE_LIMIT; opcode++) {
		const char *name = afs_opcode_name(opcode);
		uint64_t same_name = (uint64_t)json_integer_value(json_object_get(requests, name));

		if (stats.requests[opcode])
			afs_json_set_count(requests, name, same_name + stats.requests[opcode]);
	}
	json_object_set_new(reply, "fuse_requests", requests);
	afs_json_set_count(reply, "fuse_requests_waited", stats.deferred);
}

static int gather_stats(struct afs_daemon *daemon, json_t *reply, G_GNUC_UNUSED struct afs_error *err)
{
	add_store_stats(reply, &daemon->config);
	add_fuse_stats(reply, daemon->loop);
	daemon->kind->add_status(daemon, reply, false);
	return 0;
}

int afs_daemon_run_stats(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	return afs_daemon_while_mounted(arg, gather_stats, reply, err);
}

/* Unlike stats it answers after the unmount too, while the daemon is still saving. */
int afs_daemon_run_status(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply,
			  struct afs_error *err)
{
	struct afs_daemon *daemon = arg;
	const struct afs_settings *settings = daemon->config.settings;
	int64_t expiry_ms = afs_store_credentials_expiry_ms(daemon->config.store);
	struct statvfs disk = { 0 };
	AFS_LOCKED(&daemon->lock);

	if (daemon->released)
		return afs_fail(err, ESHUTDOWN, "the daemon is ending");
	json_object_update_new(reply, afs_daemon_describe(daemon));
	daemon->kind->add_status(daemon, reply, true);
	json_object_set_new(reply, "state", json_string(daemon->closing ? "saving" : "mounted"));
	if (daemon->close_result.code)
		json_object_set_new(reply, "last_error", afs_json_text(daemon->close_result.msg));
	statvfs(settings->state_dir, &disk);
	afs_json_set_count(reply, "staging_disk_free_bytes", (uint64_t)disk.f_bavail * disk.f_frsize);
	json_object_set_new(reply, "credentials_expire_in_ms",
			    expiry_ms ? json_integer(expiry_ms - afs_wall_ms()) : json_null());
	return 0;
}

static json_t *latency_to_json(const struct afs_daemon_config *config, enum afs_verb verb)
{
	static const struct afs_latency none;
	const struct afs_latency *own = &config->store->latency[verb];
	const struct afs_latency *locks = config->bucket ? &config->bucket->latency[verb] : &none;
	json_t *counts = json_array();

	for (size_t i = 0; i <= AFS_LATENCY_BOUNDS; i++)
		json_array_append_new(
			counts, json_integer((json_int_t)own->counts[i] + (json_int_t)locks->counts[i]));
	return json_pack("{s:o, s:I}", "counts", counts, "total_us",
			 (json_int_t)own->total_us + (json_int_t)locks->total_us);
}

int afs_daemon_run_metrics(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	const struct afs_daemon *daemon = arg;

	if (afs_daemon_run_status(arg, request, reply, err) < 0)
		return afs_error_result(err);

	json_t *latency = json_object();

	for (enum afs_verb verb = 0; verb < AFS_VERBS; verb++)
		json_object_set_new(latency, afs_verb_names[verb], latency_to_json(&daemon->config, verb));
	json_object_set_new(reply, "latency", latency);
	add_store_stats(reply, &daemon->config);
	return 0;
}
