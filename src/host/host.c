#include "host/host.h"

#include "base/idmap.h"
#include "base/log.h"
#include "host/edits.h"
#include "workspace/discard.h"
#include "workspace/drain.h"
#include "workspace/staging.h"

#define POLL_MS 10

int afs_store_open_at(const struct afs_settings *settings, const char *url, struct afs_store **ret,
		      struct afs_error *err)
{
	struct afs_store_config config = {
		.url = url,
		.endpoint = settings->endpoint,
		.region = settings->region,
		.profile = settings->profile,
		.addressing = settings->addressing,
		.ca_bundle = settings->ca_bundle,
		.provider = settings->provider,
		.sse = settings->sse,
		.sse_kms_key = settings->sse_kms_key,
		.instance_metadata = g_strcmp0(settings->instance_metadata, "on") == 0,
	};

	return afs_store_open(&config, ret, err);
}

int afs_host_open(const struct afs_settings *settings, struct afs_store *store, struct afs_host **ret,
		  struct afs_error *err)
{
	AFS_AUTO(afs_host) *host = g_new(struct afs_host, 1);

	*host = (struct afs_host){ settings, store, NULL };
	if (afs_cache_open(settings->cache_dir, store->identity, settings->cache_size, &host->cache, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&host);
	return 0;
}

void afs_host_free(struct afs_host *host)
{
	if (!host)
		return;
	afs_cache_free(host->cache);
	afs_store_free(host->store);
	g_free(host);
}

struct afs_workspace_config afs_host_workspace_config(const struct afs_host *host, const char *session)
{
	const struct afs_settings *settings = host->settings;
	struct afs_idmap idmap = { 0 };
	struct afs_error ignored;

	afs_idmap_choose(settings, geteuid(), getegid(), &idmap, &ignored);
	return (struct afs_workspace_config){
		.store = host->store,
		.cache = host->cache,
		.state_dir = settings->state_dir,
		.session = session,
		.must_exist = settings->must_exist,
		.root_uid = idmap.uid,
		.root_gid = idmap.gid,
		.contention = { settings->wait_ms, settings->takeover, settings->single_writer },
		.fsync_local = g_strcmp0(settings->fsync, "local") == 0,
		.quota_bytes = settings->quota,
		.quota_inodes = settings->quota_inodes,
		.deadline_ms = settings->deadline_ms,
		.staging_bytes = settings->staging_size,
		.memory_bytes = settings->memory,
	};
}

/* -AFS_NOT_THE_WRITER: no daemon on this host writes the session. */
static int call_writer(const struct afs_host *host, const char *session, json_t *request, json_t **ret,
		       struct afs_error *err)
{
	g_autoptr(GPtrArray) dirs = afs_control_find(host->settings->state_dir, session);

	json_object_set_new(request, "store_identity", afs_json_text(host->store->identity));
	for (guint i = 0; i < dirs->len; i++) {
		int rc = afs_control_call(dirs->pdata[i], request, false, ret, err);

		if (rc == -ETIMEDOUT)
			return afs_wrap(err, "session %s is mounted on this host", session);
		if (rc != -AFS_NOT_THE_WRITER && rc != -ECONNREFUSED)
			return rc;
	}
	return -AFS_NOT_THE_WRITER;
}

/* Another command may be draining it, and the store lacks that work until it ends. */
static enum afs_staging_use await_saving(const struct afs_host *host, const char *folder)
{
	int64_t until_ms =
		afs_system.monotonic_ms() + (host->settings->deadline_ms ?: AFS_DEADLINE_DEFAULT_MS);
	enum afs_staging_use use;

	while ((use = afs_staging_use_of(folder)) == AFS_STAGING_SAVING &&
	       afs_system.monotonic_ms() < until_ms)
		afs_system.sleep_ms(POLL_MS);
	return use;
}

static int has_output(struct afs_workspace_config config, struct afs_error *err)
{
	AFS_AUTO(afs_workspace) *ws = NULL;
	AFS_AUTO(afs_plain) *plain = afs_plain_new(config.store, config.session);
	struct afs_call call = { .may_wait = true };

	config.read_only = true;
	if (afs_workspace_open(&config, &ws, err) < 0)
		return err->code == ENOENT ? 0 : afs_error_result(err);
	afs_plain_attach(plain, ws);

	int rc = afs_plain_has_output(plain, &call);

	*err = call.err;
	return rc;
}

int afs_host_publish(const struct afs_host *host, const char *session, struct afs_error *err)
{
	struct afs_workspace_config config = afs_host_workspace_config(host, session);
	AFS_AUTO(afs_workspace) *ws = NULL;
	AFS_AUTO(afs_plain) *plain = afs_plain_new(host->store, session);
	int rc = has_output(config, err);

	config.must_exist = true;
	config.contention.takeover = false;
	if (rc == 0)
		return 0;
	if (rc < 0 || afs_workspace_open(&config, &ws, err) < 0)
		return afs_wrap(err, "output/ was NOT published");
	afs_plain_attach(plain, ws);
	afs_plain_publish(plain, &(struct afs_call){ .may_wait = true });
	if (afs_workspace_close(ws, err) < 0)
		return afs_error_result(err);
	return afs_plain_check(plain, AFS_PLAIN_OUTPUT, err);
}

static int drain_if_abandoned(const struct afs_host *host, const char *session, struct afs_error *err)
{
	const struct afs_settings *settings = host->settings;
	g_autofree char *folder = afs_staging_path(settings->state_dir, host->store, session);
	struct afs_drain_config config = { host->store, host->cache, settings->state_dir, session,
					   settings->single_writer };
	struct afs_drained drained = { 0 };
	enum afs_staging_use use = await_saving(host, folder);

	if (use == AFS_STAGING_SAVING)
		return afs_fail(err, EBUSY,
				"another process on this host is still saving session %s: see agentfs status",
				session);
	if (use == AFS_STAGING_SERVED || !g_file_test(folder, G_FILE_TEST_IS_DIR))
		return 0;

	int rc = afs_drain(&config, &drained, err);

	if (drained.rescued)
		afs_log("a mount of session %s died on this host; %s", session, drained.rescued);
	g_free(drained.rescued);
	if (rc < 0 && rc != -EBUSY && rc != -EBADMSG)
		return afs_wrap(err, "save what a dead mount of session %s left", session);
	if (drained.closed && afs_host_publish(host, session, err) < 0)
		afs_log("session %s: %s", session, err->msg);
	return 0;
}

int afs_host_sync(const struct afs_host *host, const char *session, struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:s}", "command", "sync_session");
	g_autoptr(json_t) reply = NULL;
	int rc = call_writer(host, session, request, &reply, err);

	return rc == -AFS_NOT_THE_WRITER ? drain_if_abandoned(host, session, err) : rc;
}

void afs_host_be_patient(const struct afs_host *host)
{
	host->store->patience_ms = (host->settings->deadline_ms ?: AFS_DEADLINE_DEFAULT_MS) / 2;
}

int afs_host_read(const struct afs_host *host, const struct afs_ref_name *ref, struct afs_workspace **ret,
		  struct afs_error *err)
{
	return afs_host_read_through(host, NULL, ref, ret, err);
}

int afs_host_read_through(const struct afs_host *host, struct afs_reader *reader,
			  const struct afs_ref_name *ref, struct afs_workspace **ret, struct afs_error *err)
{
	struct afs_workspace_config config = afs_host_workspace_config(host, ref->session);

	config.reader = reader;
	config.at = ref->at;
	config.read_only = true;
	if ((!ref->at && afs_host_sync(host, ref->session, err) < 0) ||
	    afs_workspace_open(&config, ret, err) < 0)
		return afs_error_result(err);
	afs_host_be_patient(host);
	return 0;
}

static int edit_here(const struct afs_host *host, const char *session, bool may_create, const json_t *request,
		     json_t **ret, struct afs_error *err)
{
	struct afs_workspace_config config = afs_host_workspace_config(host, session);
	AFS_AUTO(afs_workspace) *ws = NULL;
	AFS_AUTO(afs_plain) *plain = afs_plain_new(host->store, session);
	struct afs_error close_err;

	config.must_exist = !may_create;
	if (afs_workspace_open(&config, &ws, err) < 0)
		return afs_error_result(err);
	afs_host_be_patient(host);
	afs_plain_attach(plain, ws);

	g_autoptr(json_t) reply =
		json_pack("{s:s, s:o, s:b}", "session", session, "store", afs_json_text(host->store->url),
			  "created", afs_workspace_status(ws).created);
	struct afs_edit edit = {
		.ws = ws, .plain = plain, .store = host->store, .session = session, .call.may_wait = true
	};
	int rc = afs_edit_run(&edit, request, reply, err);
	int closed = afs_workspace_close(ws, &close_err);
	struct afs_workspace_status status = afs_workspace_status(ws);

	if (closed < 0 && rc == 0)
		return afs_fail(err, close_err.code, "%s", close_err.msg);
	if (rc < 0 && status.created &&
	    (closed < 0 || afs_session_discard(&config, status.epoch, &close_err) < 0))
		afs_log("the unfinished session %s may remain: %s", session, close_err.msg);
	if (rc == 0)
		*ret = g_steal_pointer(&reply);
	return rc;
}

int afs_host_edit(const struct afs_host *host, const char *session, bool may_create, json_t *request,
		  json_t **ret, struct afs_error *err)
{
	json_object_set_new(request, "command", json_string("edit"));

	int rc = call_writer(host, session, request, ret, err);

	if (rc == 0)
		json_object_set_new(*ret, "created", json_false());
	if (rc == -AFS_NOT_THE_WRITER)
		rc = edit_here(host, session, may_create, request, ret, err);

	const char *unpublished = rc == 0 ? afs_json_string(*ret, "output_error") : NULL;

	if (unpublished)
		afs_log("session %s: %s", session, unpublished);
	return rc;
}
