#include "workspace/lease.h"

#include "base/json.h"
#include "base/log.h"
#include "base/system.h"

#define BODY_MAX 4096

void afs_lease_parse(struct afs_bytes body, struct afs_lease *lease)
{
	g_autoptr(json_t) json = json_loadb((const char *)body.data, body.size, 0, NULL);
	const char *holder = "";
	json_int_t epoch = 0;
	int held = 0;

	if (json_unpack(json, "{s:I, s:b, s:s}", "epoch", &epoch, "held", &held, "holder", &holder) < 0 ||
	    epoch < 0)
		epoch = held = 0;
	lease->epoch = (uint64_t)epoch;
	lease->held = held;
	g_strlcpy(lease->holder, holder, sizeof(lease->holder));
}

int afs_lease_read(struct afs_store *store, const char *session, struct afs_lease *ret, struct afs_error *err)
{
	g_autofree char *key = afs_live_key(session);
	g_autoptr(GBytes) body = NULL;
	struct afs_lease lease = { 0 };
	int rc =
		afs_store_get(store, key, &(struct afs_get){ .length = BODY_MAX }, &body, &lease.object, err);

	if (rc < 0 && rc != -ENOENT)
		return rc;
	if (rc == 0)
		afs_lease_parse(afs_bytes_of(body), &lease);
	*ret = lease;
	return 0;
}

int afs_lease_write(struct afs_store *store, const char *session, struct afs_lease *lease,
		    const struct afs_put *condition, struct afs_error *err)
{
	g_autofree char *key = afs_live_key(session);
	g_autofree char *host = afs_printable(g_get_host_name());
	uint32_t nonce; /* ETags hash the body, and two writes must never share one */

	afs_system.random(&nonce, sizeof(nonce));

	g_autoptr(json_t) json =
		json_pack("{s:i, s:I, s:b, s:o, s:I}", "version", AFS_FORMAT_VERSION, "epoch",
			  (json_int_t)lease->epoch, "held", lease->held, "holder",
			  json_sprintf("process %d on %s", (int)getpid(), host), "nonce", (json_int_t)nonce);
	g_autofree char *body = json_dumps(json, JSON_COMPACT);
	struct afs_object_info written;

	if (afs_store_put(store, key, afs_bytes_of_text(body), condition, &written, err) < 0)
		return afs_error_result(err);
	lease->object = written;
	return 0;
}

void afs_lease_touch(struct afs_store *store, const char *session)
{
	struct afs_error ignored;
	struct afs_lease lease;

	if (afs_lease_read(store, session, &lease, &ignored) < 0 || !lease.object.modified_ms ||
	    (lease.held && afs_store_now_ms(store) - lease.object.modified_ms < AFS_LEASE_LAPSE_MS))
		return;

	struct afs_object_info seen = lease.object;

	lease.held = false;
	if (afs_lease_write(store, session, &lease, &(struct afs_put){ .if_match = seen.etag }, &ignored) ==
	    -EOPNOTSUPP)
		afs_lease_write(store, session, &lease, &(struct afs_put){ 0 }, &ignored);
}

int afs_lease_time_left(struct afs_store *store, const char *session, const struct afs_head *head,
			struct afs_lease *ret_lease, int64_t *ret_ms, struct afs_error *err)
{
	const struct afs_entry *newest = head->newest;

	*ret_ms = 0;
	if (!newest || newest->kind == AFS_ENTRY_CLOSED || newest->kind == AFS_ENTRY_TOMBSTONE ||
	    newest->yields)
		return 0;
	if (afs_lease_read(store, session, ret_lease, err) < 0)
		return afs_error_result(err);

	/* A short command holds no lease, and its entries' dates stand in. So they do for a writer that has
	 * only just opened, or whose live object a late request has replaced or deleted. */
	bool announced = ret_lease->epoch == newest->epoch;
	int64_t seen_ms = announced && ret_lease->held ? MAX(ret_lease->object.modified_ms, head->modified_ms)
						       : head->modified_ms;

	if (!announced)
		g_strlcpy(ret_lease->holder, "another agentfs process", sizeof(ret_lease->holder));
	*ret_ms = CLAMP(seen_ms + AFS_LEASE_LAPSE_MS - afs_store_now_ms(store), 0, AFS_LEASE_LAPSE_MS);
	return 0;
}

int afs_lease_restore(struct afs_store *store, const char *session, const struct afs_head *head,
		      struct afs_error *err)
{
	struct afs_lease lease = { .epoch = head->newest->epoch,
				   .held = head->newest->kind != AFS_ENTRY_CLOSED };
	int rc = afs_lease_write(store, session, &lease, &(struct afs_put){ .create_only = true }, err);

	return rc == -EEXIST ? 0 : rc;
}
