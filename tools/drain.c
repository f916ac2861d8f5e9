#include <inttypes.h>
#include <stdlib.h>

#include "cli.h"
#include "lifecycle/status.h"
#include "shared/draft_file.h"
#include "workspace/drain.h"

static const char *given_profile;

/* What the mount recorded, and then the profile that this command was given, if any. */
static int recall_settings(char **lines, struct afs_settings *settings, struct afs_error *err)
{
	for (char **line = lines; *line; line++) {
		g_auto(GStrv) parts = g_strsplit(*line, "=", 2);
		const struct afs_setting *setting = parts[0] && parts[1] ? afs_setting_find(parts[0]) : NULL;

		if (setting && afs_settings_set(settings, setting, *parts[1] ? parts[1] : NULL, err) < 0)
			return afs_error_result(err);
	}
	return given_profile ? afs_settings_set(settings, afs_setting_find("profile"), given_profile, err)
			     : 0;
}

static int drain_with(const struct afs_journal_folder *folder, const struct afs_settings *own,
		      struct afs_settings *settings, struct afs_drained *result, struct afs_error *err)
{
	AFS_AUTO(afs_store) *store = NULL;
	AFS_AUTO(afs_cache) *cache = NULL;

	if (open_store(settings, true, &store, err) < 0)
		return afs_error_result(err);

	g_autofree char *expected = afs_staging_path(own->state_dir, store, folder->session);

	if (!g_str_equal(strrchr(expected, '/'), strrchr(folder->path, '/')))
		return afs_fail(err, EINVAL,
				"%s is not for the store %s: check --store, --endpoint and AWS_ENDPOINT_URL",
				folder->path, store->url);
	/* It only saves time. */
	afs_cache_open(own->cache_dir, store->identity, own->cache_size, &cache, err);
	if (afs_drain(&(struct afs_drain_config){ store, cache, own->state_dir, folder->session,
						  settings->single_writer },
		      result, err) < 0)
		return afs_error_result(err);

	struct afs_settings borrowed = *settings;

	borrowed.state_dir = own->state_dir;
	return result->closed
		       ? afs_host_publish(&(struct afs_host){ &borrowed, store, cache }, folder->session, err)
		       : 0;
}

static int drain_folder(const struct afs_journal_folder *folder, struct afs_settings *own,
			struct afs_drained *result, struct afs_error *err)
{
	AFS_AUTO_SETTINGS recalled = AFS_SETTINGS_INIT;

	if (!folder->store)
		return drain_with(folder, own, own, result, err);
	if (recall_settings(folder->settings, &recalled, err) < 0)
		return afs_error_result(err);
	return drain_with(folder, own, &recalled, result, err);
}

static void print_outcome(const json_t *outcome)
{
	g_autofree char *subject =
		g_strdup_printf("session %s%s%s", text_of(outcome, "session"),
				*text_of(outcome, "store") ? " in " : "", text_of(outcome, "store"));
	const char *rescued = text_of(outcome, "rescued"), *error = text_of(outcome, "error");
	bool closed = json_is_true(json_object_get(outcome, "closed"));

	if (count_of(outcome, "commit"))
		print_line("%s: saved as commit %" PRIu64, subject, count_of(outcome, "commit"));
	if (*rescued)
		print_line("%s: not all could go into the session; %s", subject, rescued);
	if (json_is_true(json_object_get(outcome, "mounted")))
		print_line("%s: mounted, so left to its daemon", subject);
	else if (*error)
		print_line("%s: %s%s", subject, closed ? "" : "NOT saved: ", error);
	else if (!*rescued && !count_of(outcome, "commit"))
		print_line("%s: nothing was unsaved", subject);
	if (closed)
		print_line("%s: closed, and its lease is free", subject);
}

/* Appends to outcomes. False if something is left. */
static bool drain_all(const GPtrArray *folders, struct invocation *invocation, json_t *outcomes)
{
	bool done = true;

	for (guint i = 0; i < folders->len; i++) {
		const struct afs_journal_folder *folder = folders->pdata[i];
		bool mounted = folder->use == AFS_STAGING_SERVED;
		struct afs_drained result = { 0 };
		struct afs_error err;
		int rc = mounted ? 0 : drain_folder(folder, &invocation->settings, &result, &err);
		json_t *outcome = json_pack(
			"{s:o, s:o, s:b, s:o, s:b, s:o, s:o}", "session", afs_json_text(folder->session),
			"store", afs_json_text(folder->store), "mounted", mounted, "commit",
			result.commit ? json_integer((json_int_t)result.commit) : json_null(), "closed",
			result.closed, "rescued", afs_json_text(result.rescued), "error",
			afs_json_text(rc < 0 ? err.msg : NULL));

		g_free(result.rescued);
		json_array_append_new(outcomes, outcome);
		if (!invocation->json)
			print_outcome(outcome);
		done &= rc == 0;
	}
	return done;
}

static bool is_overdue(void *until_ms)
{
	return afs_system.monotonic_ms() > *(int64_t *)until_ms;
}

static int drain_leftover(const struct afs_leftover *leftover, const char *state_dir,
			  struct afs_uploaded *ret, struct afs_error *err)
{
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
	AFS_AUTO(afs_store) *store = NULL;
	AFS_AUTO(afs_store) *bucket = NULL;
	AFS_AUTO(afs_locks) *locks = NULL;

	if (!leftover->path)
		return afs_fail(err, EBADMSG, "the record of %s is damaged: take what you need and remove it",
				leftover->data_path);
	if (recall_settings(leftover->settings, &settings, err) < 0 ||
	    open_store(&settings, false, &store, err) < 0)
		return afs_error_result(err);

	g_autofree char *bucket_url = afs_bucket_url(store);

	if (afs_store_open_at(&settings, bucket_url, &bucket, err) < 0 ||
	    afs_locks_open(&(struct afs_locks_config){ .store = store,
						       .bucket = bucket,
						       .state_dir = state_dir,
						       .single_writer = settings.single_writer },
			   &locks, err) < 0)
		return afs_error_result(err);

	/* The dead daemon's own lock has to lapse first. */
	int64_t until_ms = afs_system.monotonic_ms() + 2 * AFS_LOCK_LEASE_DEFAULT_MS;
	struct afs_call call = { .may_wait = true, .abandoned = is_overdue, .arg = &until_ms };
	int rc = afs_leftover_drain(leftover, locks, AFS_LOCK_WAIT, &call, ret);

	*err = call.err;
	return rc == -EINTR ? afs_fail(err, EBUSY, "it is still locked: see agentfs locks") : rc;
}

/* As drain_all(), for what shared mounts left. */
static bool drain_leftovers(const struct invocation *invocation, json_t *outcomes)
{
	g_autoptr(GPtrArray) leftovers = afs_leftovers_list(invocation->settings.state_dir);
	bool done = true;

	for (guint i = 0; i < leftovers->len; i++) {
		const struct afs_leftover *leftover = leftovers->pdata[i];
		struct afs_uploaded uploaded = { 0 };
		struct afs_error err;
		int rc = drain_leftover(leftover, invocation->settings.state_dir, &uploaded, &err);
		const char *saved_as = rc < 0 ? NULL : *uploaded.copy ? uploaded.copy : leftover->path;
		json_t *outcome =
			json_pack("{s:o, s:o, s:o, s:o}", "path", afs_json_text(leftover->path), "store",
				  afs_json_text(g_environ_getenv(leftover->settings, "store")), "saved_as",
				  afs_json_text(saved_as), "error", afs_json_text(rc < 0 ? err.msg : NULL));

		json_array_append_new(outcomes, outcome);
		if (!invocation->json)
			print_line("file %s in %s: %s %s", text_of(outcome, "path"),
				   text_of(outcome, "store"),
				   saved_as ? "saved as" : "NOT saved:", saved_as ?: err.msg);
		done &= rc == 0;
	}
	return done;
}

static int drain(struct invocation *invocation, const char *state_dir, struct afs_error *err)
{
	g_autoptr(json_t) outcomes = json_array();
	g_autoptr(json_t) drafts = json_array();
	g_autoptr(GPtrArray) folders = NULL;
	g_autoptr(GPtrArray) salvaged = NULL;

	if (afs_status_journals(state_dir, &folders, err) < 0)
		return afs_error_result(err);

	bool done = drain_all(folders, invocation, outcomes);

	done &= drain_leftovers(invocation, drafts);
	if (afs_status_salvaged(state_dir, &salvaged, err) < 0)
		return afs_error_result(err);
	done &= !salvaged->len;

	g_autoptr(json_t) report =
		json_pack("{s:o, s:b, s:O, s:O, s:o}", "state_dir", afs_json_text(state_dir), "ok", done,
			  "sessions", outcomes, "drafts", drafts, "salvaged", texts_to_json(salvaged));

	if (invocation->json)
		print_json(report);
	else if (!folders->len && !json_array_size(drafts) && !salvaged->len)
		print_line("nothing to drain in %s", state_dir);
	for (guint i = 0; !invocation->json && i < salvaged->len; i++)
		print_line("%s: salvaged files that are in no store; take what you need and remove it",
			   (const char *)salvaged->pdata[i]);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(struct invocation *invocation)
{
	/* Taken now, since a profile in the configuration file must not beat the mount's own. */
	given_profile = g_intern_string(invocation->settings.profile);
	return run_on_state(invocation, drain);
}

const struct command drain_command = {
	.name = "drain",
	.operands = "",
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "Upload what dead daemons left on this host, each to its own store",
	.run = run,
};
