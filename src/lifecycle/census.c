#include "lifecycle/census.h"

#include "base/order.h"
#include "workspace/layout.h"

#define WINDOW_MARKS 20000

struct census {
	struct afs_store *store;
	afs_sighting_visitor *visit;
	void *arg;
	GTree *window;      /* id to struct afs_sighting: marks that live/ has not come to yet */
	GString *last_mark; /* the key that the next window starts after */
	uint64_t listed;    /* in the window being read */
	bool marks_ended;
};

static int add_mark(void *arg, const char *key, const struct afs_object_info *info,
		    struct afs_error *err G_GNUC_UNUSED)
{
	struct census *census = arg;
	struct afs_sighting parsed = { 0 };
	enum afs_mark mark;

	census->listed++;
	g_string_assign(census->last_mark, key);
	if (!afs_mark_key_parse(key, parsed.id, &mark))
		return 0;

	struct afs_sighting *sighting = g_tree_lookup(census->window, parsed.id);

	if (!sighting) {
		sighting = g_memdup2(&parsed, sizeof(parsed));
		g_tree_insert(census->window, sighting->id, sighting);
	}
	sighting->marked_ms[mark] = MAX(info->modified_ms, 1);
	return 0;
}

static int read_window(struct census *census, struct afs_error *err)
{
	g_autofree char *after = g_strdup(census->last_mark->str);
	const struct afs_list list = { .prefix = AFS_MARKS_PREFIX,
				       .start_after = *after ? after : NULL,
				       .limit = WINDOW_MARKS,
				       .visit = add_mark,
				       .arg = census };

	census->listed = 0;
	if (afs_store_list(census->store, &list, err) < 0)
		return afs_error_result(err);
	census->marks_ended = census->listed < WINDOW_MARKS;
	return 0;
}

/* Marks do not sort as their ids do: "a.kept" follows "a-1.kept". But all of an id's come before "ID/". */
static int report(struct census *census, const char *id, int64_t accessed_ms, struct afs_error *err)
{
	g_autofree char *end = g_strconcat(AFS_MARKS_PREFIX, id, "/", NULL);
	struct afs_sighting sighting = { 0 };

	while (!census->marks_ended && strcmp(census->last_mark->str, end) < 0)
		if (read_window(census, err) < 0)
			return afs_error_result(err);

	const struct afs_sighting *marked = g_tree_lookup(census->window, id);

	if (marked)
		sighting = *marked;
	g_strlcpy(sighting.id, id, sizeof(sighting.id));
	sighting.accessed_ms = accessed_ms;
	g_tree_remove(census->window, sighting.id);
	return census->visit(census->arg, &sighting, err);
}

/* Reports the ids that have only marks and sort before `before`, or all if that is NULL. */
static int report_unlisted(struct census *census, const char *before, struct afs_error *err)
{
	for (GTreeNode *first; (first = g_tree_node_first(census->window));) {
		const char *id = g_tree_node_key(first);

		if (before && strcmp(id, before) >= 0)
			break;
		if (report(census, id, 0, err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

static int add_live(void *census, const char *key, const struct afs_object_info *info, struct afs_error *err)
{
	const char *id = key + strlen(AFS_LIVE_PREFIX);

	if (!afs_session_id_is_valid(id))
		return 0;
	if (info->modified_ms <= 0)
		return afs_fail(err, EPROTO, "the store gives no date for %s", key);
	return report_unlisted(census, id, err) ?: report(census, id, info->modified_ms, err);
}

int afs_census(struct afs_store *store, afs_sighting_visitor *visit, void *arg, struct afs_error *err)
{
	g_autoptr(GTree) window = g_tree_new_full(afs_compare_string_keys, NULL, NULL, g_free);
	g_autoptr(GString) last_mark = g_string_new(NULL);
	struct census census = { store, visit, arg, window, last_mark, 0, false };
	const struct afs_list list = { .prefix = AFS_LIVE_PREFIX, .visit = add_live, .arg = &census };

	if (afs_store_list(store, &list, err) < 0)
		return afs_error_result(err);
	do {
		if ((!census.marks_ended && read_window(&census, err) < 0) ||
		    report_unlisted(&census, NULL, err) < 0)
			return afs_error_result(err);
	} while (!census.marks_ended);
	return 0;
}
