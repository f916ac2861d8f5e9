#include "host/session_log.h"

#include <inttypes.h>

#include "base/units.h"
#include "workspace/log.h"

static json_t *describe_commit(const struct afs_entry *head, const struct afs_retained *item)
{
	g_autofree char *time = afs_time_format(item->time_ms);
	json_t *names = json_array();

	for (guint i = 0; i < head->snapshots->len; i++)
		if (g_array_index(head->snapshots, struct afs_snapshot, i).commit == item->commit.number)
			json_array_append_new(
				names,
				afs_json_text(g_array_index(head->snapshots, struct afs_snapshot, i).name));
	return json_pack("{s:I, s:s, s:o, s:o, s:b}", "commit", (json_int_t)item->commit.number, "time", time,
			 "label", afs_json_text(*item->label ? item->label : NULL), "snapshots", names,
			 "displaced", item->displaced_ms != 0);
}

int afs_session_log(const struct afs_host *host, const char *session, json_t **ret, struct afs_error *err)
{
	AFS_AUTO_HEAD head = { 0 };

	if (afs_host_sync(host, session, err) < 0 ||
	    afs_head_read_existing(host->store, session, &head, err) < 0)
		return afs_error_result(err);

	const struct afs_origin *origin = &head.commit->origin;
	json_t *commits = json_array();

	*ret = json_pack(
		"{s:s, s:o, s:o?, s:o}", "session", session, "store", afs_json_text(host->store->url),
		"forked_from",
		*origin->session ? json_sprintf("%s@%" PRIu64, origin->session, origin->commit.number) : NULL,
		"commits", commits);

	for (guint i = head.commit->retained->len; i-- > 0;)
		json_array_append_new(commits,
				      describe_commit(head.commit, &g_array_index(head.commit->retained,
										  struct afs_retained, i)));
	return 0;
}
