/* Commands that are aimed at a mount, and carried out by its daemon. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli.h"
#include "fs/mount_point.h"

extern const struct command sync_command, umount_command, stats_command, refresh_command;

/* By the path's text first: resolving it could hang on the very mount that is in trouble. */
static const struct afs_mount *find_mount(const GPtrArray *table, const char *path, struct afs_error *err)
{
	g_autofree char *plain = g_canonicalize_filename(path, NULL);
	const struct afs_mount *mount = afs_mount_table_holding(table, plain);

	if (*path && afs_mount_is_ours(mount))
		return mount;

	g_autofree char *resolved = realpath(path, NULL);

	if (!resolved) {
		afs_error_set(err, errno, 1, "%s is not an agentfs mount", path);
		return NULL;
	}
	mount = afs_mount_table_holding(table, resolved);
	if (afs_mount_is_ours(mount))
		return mount;
	afs_error_set(err, EINVAL, 0, "%s is not an agentfs mount, nor inside one", path);
	return NULL;
}

static int explain_no_daemon(const struct afs_mount *mount, bool unmounting, struct afs_error *err)
{
	if (unmounting && afs_mount_clear_if_dead(mount, err) > 0)
		return afs_fail(
			err, ENOTCONN,
			"unmounted %s, but its daemon had died, so NOT everything may be in the store; "
			"mount it again on this host to save the rest",
			mount->dir);

	struct afs_error cause = *err;

	return afs_fail(err, cause.code, "%s: %s; if it has died, mount it there again", mount->dir,
			cause.msg);
}

static int ask_daemon(const char *path, const struct command *command, json_t **ret, struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:s}", "command", command->name);
	g_autoptr(GPtrArray) table = NULL;
	bool unmounting = command == &umount_command;

	if (afs_mount_table_read(&table, err) < 0)
		return afs_error_result(err);

	const struct afs_mount *mount = find_mount(table, path, err);

	if (!mount)
		return afs_error_result(err);
	/* We must not be the process that keeps it busy. */
	if (chdir("/") < 0)
		return afs_fail_errno(err, "chdir /");

	int rc = afs_control_call(mount->source, request, unmounting, ret, err);

	if (rc == -ECONNREFUSED)
		return explain_no_daemon(mount, unmounting, err);
	return rc < 0 && rc != -EBUSY ? afs_wrap(err, "%s", mount->dir) : rc;
}

static int run_on_mount(const struct invocation *invocation, const struct command *command,
			void (*print)(const json_t *reply))
{
	g_autoptr(json_t) reply = NULL;
	struct afs_error err;

	if (ask_daemon(invocation->operands->pdata[0], command, &reply, &err) < 0)
		return report_error(&err, EXIT_FAILURE);
	if (invocation->json)
		print_json(reply);
	else
		print(reply);
	return EXIT_SUCCESS;
}

static void print_saved(const json_t *reply)
{
	if (is_shared(reply))
		print_line("everything written is in %s", text_of(reply, "store"));
	else
		print_line("session %s is saved in %s", text_of(reply, "session"), text_of(reply, "store"));
}

static void print_unmounted(const json_t *reply)
{
	if (is_shared(reply))
		print_line("unmounted %s; everything written is in %s", text_of(reply, "mount_point"),
			   text_of(reply, "store"));
	else
		print_line("unmounted %s; session %s is saved in %s", text_of(reply, "mount_point"),
			   text_of(reply, "session"), text_of(reply, "store"));
}

static void print_counts(const char *label, json_t *counts)
{
	g_autoptr(GString) parts = g_string_new(NULL);
	uint64_t total = 0;
	const char *name = NULL;
	json_t *count = NULL;

	json_object_foreach(counts, name, count)
	{
		g_string_append_printf(parts, "%s%s %lld", parts->len ? ", " : "", name,
				       json_integer_value(count));
		total += (uint64_t)json_integer_value(count);
	}
	print_line("%-16s%" PRIu64 " (%s)", label, total, parts->str);
}

static void print_size(const char *label, uint64_t bytes)
{
	g_autofree char *size = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);

	print_line("%-16s%s", label, size);
}

static void print_session_stats(const json_t *stats)
{
	print_line("session         %s, at commit %" PRIu64, text_of(stats, "session"),
		   count_of(stats, "commit"));
	print_line("store           %s", text_of(stats, "store"));
	print_line("files           %" PRIu64, count_of(stats, "inodes"));
	print_size("size", count_of(stats, "bytes"));
}

static void print_shared_stats(const json_t *stats)
{
	print_line("shared          %s", text_of(stats, "store"));
	print_line("uploads         %" PRIu64 ", and %" PRIu64 " conflict copies", count_of(stats, "uploads"),
		   count_of(stats, "conflicts"));
}

static void print_stats(const json_t *stats)
{
	(is_shared(stats) ? print_shared_stats : print_session_stats)(stats);
	print_size("unsaved", count_of(stats, "unsaved_bytes"));
	if (json_is_integer(json_object_get(stats, "unsaved_age_ms")))
		print_line("oldest unsaved  %.1f s", (double)count_of(stats, "unsaved_age_ms") / 1000);
	if (*text_of(stats, "last_error"))
		print_line("saving fails    %s", text_of(stats, "last_error"));
	print_counts("store requests", json_object_get(stats, "requests"));
	print_line("retries         %" PRIu64, count_of(stats, "retries"));
	print_size("downloaded", count_of(stats, "bytes_read"));
	print_size("uploaded", count_of(stats, "bytes_written"));
	print_line("estimated cost  $%.6f", json_number_value(json_object_get(stats, "estimated_cost_usd")));
	if (!is_shared(stats))
		print_line("cache           %" PRIu64 " hits, %" PRIu64 " misses",
			   count_of(stats, "cache_hits"), count_of(stats, "cache_misses"));
	print_counts("FUSE requests", json_object_get(stats, "fuse_requests"));
	if (*text_of(stats, "log"))
		print_line("log             %s", text_of(stats, "log"));
}

static int run_sync(struct invocation *invocation)
{
	return run_on_mount(invocation, &sync_command, print_saved);
}

static int run_umount(struct invocation *invocation)
{
	return run_on_mount(invocation, &umount_command, print_unmounted);
}

static int run_stats(struct invocation *invocation)
{
	return run_on_mount(invocation, &stats_command, print_stats);
}

static void print_refreshed(const json_t *reply)
{
	print_line("dropped the cached listings of %s", text_of(reply, "store"));
}

int refresh_mount(const struct invocation *invocation)
{
	return run_on_mount(invocation, &refresh_command, print_refreshed);
}

#define ON_A_MOUNT .operands = "DIR", .operands_min = 1, .operands_max = 1, .scopes = SCOPE_REPORT

const struct command sync_command = {
	.name = "sync",
	ON_A_MOUNT,
	.summary = "Wait until everything written to a mount is in the store",
	.run = run_sync,
};

const struct command umount_command = {
	.name = "umount",
	ON_A_MOUNT,
	.summary = "Unmount, and wait until everything is in the store",
	.run = run_umount,
};

const struct command stats_command = {
	.name = "stats",
	ON_A_MOUNT,
	.summary = "Show a mount's requests, bytes, cost and unsaved data",
	.run = run_stats,
};
