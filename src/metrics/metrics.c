#include "metrics/metrics.h"

#include "base/system.h"
#include "lifecycle/status.h"
#include "lifecycle/sweep_record.h"
#include "metrics/exposition.h"
#include "sandbox/sandboxes.h"
#include "shared/draft_file.h"

/* clang-format off */
#define NUMBER(name, member, help) { name, member, help, AFS_METRIC_NUMBER, NULL }
#define SECONDS(name, member, help) { name, member, help, AFS_METRIC_MS, NULL }

static const struct afs_metric host_metrics[] = {
	{ "build_info", "version", "The version of agentfs.", AFS_METRIC_WORD, "version" },
	SECONDS("metrics_timestamp_seconds", "now_ms", "When these metrics were gathered."),
	NUMBER("mounts", "mounts", "Mounts and daemons, in any state."),
	NUMBER("sandboxes", "sandboxes", "Sandboxes, in any state."),
	NUMBER("salvaged_directories", "salvaged", "Directories of salvaged files that are in no store."),
	{ 0 },
};

static const struct afs_metric mount_metrics[] = {
	{ "state", "state", "1, labelled as in agentfs status.", AFS_METRIC_WORD, "state" },
	NUMBER("read_only", "read_only", "Whether it was mounted read-only."),
	NUMBER("displaced", "displaced", "Whether another writer has taken the session over."),
	{ "failing", "last_error", "Whether agentfs status shows an error.", AFS_METRIC_PRESENCE, NULL },
	NUMBER("unsaved_bytes", "unsaved_bytes", "Written, and not yet in the store."),
	SECONDS("unsaved_age_seconds", "unsaved_age_ms", "The age of the oldest unsaved change, or 0."),
	NUMBER("staging_limit_bytes", "staging_limit_bytes", "How much may be unsaved."),
	NUMBER("staging_disk_free_bytes", "staging_disk_free_bytes", "Room on the state directory's disk."),
	{ "credentials_left_seconds", "credentials_expire_in_ms", "Until the keys in use expire.",
	  AFS_METRIC_DEADLINE, NULL },
	{ "requests_total", "requests", "Attempts sent to the store.", AFS_METRIC_BY_KEY, "verb" },
	{ "request_duration_seconds", "latency", "How long attempts took, failed ones too.",
	  AFS_METRIC_LATENCY, "verb" },
	NUMBER("retries_total", "retries", "Attempts that repeated a failed one."),
	NUMBER("read_bytes_total", "bytes_read", "Read from the store."),
	NUMBER("written_bytes_total", "bytes_written", "Sent to the store."),
	NUMBER("cache_hits_total", "cache_hits", "Reads that the local cache answered."),
	NUMBER("cache_misses_total", "cache_misses", "Reads that needed the store."),
	NUMBER("commits_total", "commits", "Commits that this mount has made."),
	NUMBER("size_bytes", "bytes", "The size of the session's files."),
	NUMBER("inodes", "inodes", "The session's files, directories and links."),
	NUMBER("uploads_total", "uploads", "Files that a shared mount has uploaded."),
	NUMBER("conflicts_total", "conflicts", "Conflict copies that a shared mount has made."),
	{ 0 },
};

static const struct afs_metric abandoned_metrics[] = {
	NUMBER("items", "items", "Journals or drafts that dead daemons left, for agentfs drain."),
	NUMBER("bytes", "bytes", "Their size."),
	SECONDS("age_seconds", "age_ms", "The age of the oldest, or 0."),
	{ 0 },
};

static const struct afs_metric sandbox_metrics[] = {
	{ "state", "state", "1, labelled as in agentfs sandbox ls.", AFS_METRIC_WORD, "state" },
	SECONDS("age_seconds", "age_ms", "Since it was created."),
	SECONDS("idle_seconds", "idle_ms", "Since it was last used."),
	NUMBER("commands_total", "commands.started", "Commands started."),
	NUMBER("commands_running", "commands.running", "Commands that have not ended."),
	SECONDS("cpu_seconds_total", "cpu_ms", "Processor time used."),
	SECONDS("cpu_throttled_seconds_total", "cpu_throttled_ms", "Time held back by --cpus."),
	NUMBER("memory_bytes", "memory_bytes", "Memory in use, the page cache included."),
	NUMBER("memory_limit_bytes", "limits.memory_bytes", "Its --memory."),
	NUMBER("oom_kills_total", "oom_kills", "Processes killed for lack of memory."),
	NUMBER("pids", "pids", "Processes and threads."),
	NUMBER("pids_refused_total", "pids_refused", "Forks refused by --pids-limit."),
	NUMBER("egress_denials_total", "egress_denials", "Connections that the proxy refused."),
	{ 0 },
};

static const struct afs_metric sweep_metrics[] = {
	NUMBER("ok", "ok", "Whether the last sweep succeeded."),
	SECONDS("last_run_timestamp_seconds", "ended_ms", "When the last sweep ended."),
	SECONDS("last_success_timestamp_seconds", "succeeded_ms", "When one last succeeded, or 0."),
	SECONDS("duration_seconds", "duration_ms", "How long the last sweep took."),
	{ "sessions", "counts", "Sessions in the last sweep.", AFS_METRIC_BY_KEY, "result" },
	NUMBER("deleted_bytes", "deleted.bytes", "Of sessions, deleted by the last sweep."),
	NUMBER("plain_deleted_bytes", "plain_deleted.bytes", "Of plain objects, deleted by the last sweep."),
	NUMBER("tiered_bytes", "tiered.bytes", "Moved to another class by the last sweep."),
	{ "requests", "requests", "Attempts sent by the last sweep.", AFS_METRIC_BY_KEY, "verb" },
	{ 0 },
};
/* clang-format on */

struct abandoned {
	json_int_t items, bytes, age_ms;
};

static void count_abandoned(struct abandoned *total, uint64_t bytes, int64_t since_ms)
{
	total->items++;
	total->bytes += (json_int_t)bytes;
	if (since_ms)
		total->age_ms = MAX(total->age_ms, afs_wall_ms() - since_ms);
}

static json_t *abandoned_to_json(const char *kind, struct abandoned total)
{
	return json_pack("{s:s, s:I, s:I, s:I}", "kind", kind, "items", total.items, "bytes", total.bytes,
			 "age_ms", total.age_ms);
}

static json_t *survey_abandoned(const char *state_dir, const GPtrArray *folders)
{
	g_autoptr(GPtrArray) leftovers = afs_leftovers_list(state_dir);
	struct abandoned journals = { 0 }, drafts = { 0 };

	for (guint i = 0; i < folders->len; i++) {
		const struct afs_journal_folder *folder = folders->pdata[i];

		if (folder->use == AFS_STAGING_ABANDONED)
			count_abandoned(&journals, folder->bytes, folder->oldest_ms);
	}
	for (guint i = 0; i < leftovers->len; i++) {
		const struct afs_leftover *leftover = leftovers->pdata[i];

		count_abandoned(&drafts, leftover->size, leftover->modified_ms);
	}
	return json_pack("[o, o]", abandoned_to_json("journal", journals),
			 abandoned_to_json("draft", drafts));
}

static json_t *survey_sandboxes(const char *state_dir)
{
	json_t *sandboxes = afs_sandbox_list(state_dir, true), *sandbox = NULL;
	size_t i = 0;

	json_array_foreach(sandboxes, i, sandbox)
		json_object_set(sandbox, "sandbox", json_object_get(sandbox, "id"));
	return sandboxes;
}

#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

int afs_metrics_gather(const char *state_dir, char **ret, struct afs_error *err)
{
	g_autoptr(json_t) mounts = NULL;
	g_autoptr(GPtrArray) folders = NULL;
	g_autoptr(GPtrArray) salvaged = NULL;

	if (afs_status_mount_metrics(state_dir, &mounts, err) < 0 ||
	    afs_status_journals(state_dir, &folders, err) < 0 ||
	    afs_status_salvaged(state_dir, &salvaged, err) < 0)
		return afs_error_result(err);

	g_autoptr(json_t) abandoned = survey_abandoned(state_dir, folders);
	g_autoptr(json_t) sandboxes = survey_sandboxes(state_dir);
	g_autoptr(json_t) sweeps = afs_sweep_records_read(state_dir);
	g_autoptr(json_t) host = json_pack("[{s:s, s:I, s:O, s:O, s:I}]", "version", PACKAGE_VERSION,
					   "now_ms", (json_int_t)afs_wall_ms(), "mounts", mounts, "sandboxes",
					   sandboxes, "salvaged", (json_int_t)salvaged->len);
	GString *out = g_string_new(NULL);

	afs_expose(out, "agentfs", host_metrics, host, LABELS(NULL));
	afs_expose(out, "agentfs_mount", mount_metrics, mounts,
		   LABELS("session", "store", "mount_point", "daemon"));
	afs_expose(out, "agentfs_abandoned", abandoned_metrics, abandoned, LABELS("kind"));
	afs_expose(out, "agentfs_sandbox", sandbox_metrics, sandboxes, LABELS("sandbox"));
	afs_expose(out, "agentfs_sweep", sweep_metrics, sweeps, LABELS("store", "endpoint", "shard"));
	*ret = g_string_free(out, FALSE);
	return 0;
}
