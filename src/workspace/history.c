#include "workspace/history.h"

static struct afs_retained *item_at(const struct afs_entry *entry, guint index)
{
	return &g_array_index(entry->retained, struct afs_retained, index);
}

struct afs_retained *afs_history_newest(const struct afs_entry *entry)
{
	return entry->retained->len ? item_at(entry, entry->retained->len - 1) : NULL;
}

static int compare_number(const void *number, const void *item)
{
	uint64_t a = *(const uint64_t *)number, b = ((const struct afs_retained *)item)->commit.number;

	return (a > b) - (a < b);
}

const struct afs_retained *afs_history_find_number(const struct afs_entry *entry, uint64_t number)
{
	if (!entry->retained->len)
		return NULL;
	return bsearch(&number, entry->retained->data, entry->retained->len, sizeof(struct afs_retained),
		       compare_number);
}

/* A command's commits bear its id. Those without a label may be from its middle, so what it found is the
 * labelled one before. */
static const struct afs_retained *find_around(const struct afs_entry *head, const char *id, bool before)
{
	bool seen = false;
	guint labelled = 0;

	/* Further back there are gaps, and a snapshot would pass for the neighbour. */
	for (guint i = head->retained->len; *id && labelled < AFS_HISTORY_LABELLED && i-- > 0;) {
		const struct afs_retained *item = item_at(head, i);
		bool own = g_str_equal(item->label, id);

		if (before ? seen && !own && (*item->label || afs_history_is_lasting(head, item)) : own)
			return item;
		seen |= own;
		labelled += *item->label != '\0';
	}
	return NULL;
}

const struct afs_retained *afs_history_find(const struct afs_entry *entry, const char *name)
{
	guint64 number = 0;

	if (g_str_has_prefix(name, AFS_HISTORY_BEFORE))
		return find_around(entry, name + strlen(AFS_HISTORY_BEFORE), true);
	if (g_str_has_prefix(name, AFS_HISTORY_AFTER))
		return find_around(entry, name + strlen(AFS_HISTORY_AFTER), false);
	for (guint i = 0; i < entry->snapshots->len; i++) {
		const struct afs_snapshot *snapshot =
			&g_array_index(entry->snapshots, struct afs_snapshot, i);

		if (strcmp(snapshot->name, name) == 0)
			return afs_history_find_number(entry, snapshot->commit);
	}
	if (!g_ascii_string_to_unsigned(name, 10, 1, INT64_MAX, &number, NULL))
		return NULL;
	return afs_history_find_number(entry, number);
}

const struct afs_retained *afs_history_find_journal(const struct afs_entry *entry, struct afs_id journal)
{
	for (guint i = entry->retained->len; i-- > 0;)
		if (afs_id_equal(item_at(entry, i)->lineage.journal, journal))
			return item_at(entry, i);
	return NULL;
}

const struct afs_retained *afs_history_find_lineage(const struct afs_entry *entry, struct afs_lineage lineage)
{
	const struct afs_retained *newest = NULL;

	for (guint i = entry->retained->len; i-- > 0;) {
		const struct afs_retained *item = item_at(entry, i);

		if (!afs_lineage_equal(item->lineage, lineage))
			continue;
		if (*item->label)
			return item;
		newest = newest ?: item;
	}
	return newest;
}

static bool is_awaited(const struct afs_entry *entry, const struct afs_retained *item)
{
	return item->displaced_ms && entry->time_ms - item->displaced_ms < AFS_HISTORY_DISPLACED_MS;
}

bool afs_history_is_lasting(const struct afs_entry *entry, const struct afs_retained *item)
{
	for (guint i = 0; i < entry->snapshots->len; i++)
		if (g_array_index(entry->snapshots, struct afs_snapshot, i).commit == item->commit.number)
			return true;
	return is_awaited(entry, item);
}

void afs_history_drop(struct afs_entry *entry)
{
	for (guint i = entry->retained->len; i-- > 0;)
		if (!afs_history_is_lasting(entry, item_at(entry, i)))
			g_array_remove_index(entry->retained, i);
}

static void trim(struct afs_entry *entry)
{
	g_autoptr(GHashTable) named = g_hash_table_new(g_int64_hash, g_int64_equal);
	unsigned recent = 0, labelled = 0, displaced = 0;

	for (guint i = 0; i < entry->snapshots->len; i++)
		g_hash_table_add(named, &g_array_index(entry->snapshots, struct afs_snapshot, i).commit);
	for (guint i = entry->retained->len; i-- > 0;) {
		const struct afs_retained *item = item_at(entry, i);
		bool keep = recent++ < AFS_HISTORY_RECENT;

		keep |= *item->label && labelled++ < AFS_HISTORY_LABELLED;
		keep |= is_awaited(entry, item) && displaced++ < AFS_HISTORY_DISPLACED;
		if (!keep && !g_hash_table_contains(named, &item->commit.number))
			g_array_remove_index(entry->retained, i);
	}
}

void afs_history_append(struct afs_entry *entry)
{
	struct afs_retained item = { .commit = entry->self,
				     .lineage = entry->lineage,
				     .time_ms = entry->time_ms };

	g_array_append_val(entry->retained, item);
	trim(entry);
}

void afs_history_label(struct afs_entry *entry, const char *label)
{
	struct afs_retained *newest = afs_history_newest(entry);

	if (newest && !*newest->label)
		g_strlcpy(newest->label, label, sizeof(newest->label));
}
