#include "workspace/collect.h"

#include "base/parallel.h"
#include "workspace/dependents.h"
#include "workspace/history.h"
#include "workspace/log.h"
#include "workspace/reach.h"

#define COMMITS_AT_ONCE 8
#define JUDGES 16

struct marking {
	const struct afs_collection *collection;
	struct afs_store *store;
	const char *session;
	GArray *pins;
	GMutex lock; /* of the items' flags */

	/* Of the present round: */
	struct afs_reach *reach;
	GArray *commits;
	bool lasting, lenient;
};

static bool is_retained(const struct afs_entry *confirmed, struct afs_commit_id commit)
{
	const struct afs_retained *item = afs_history_find_number(confirmed, commit.number);

	return item && afs_id_equal(item->commit.id, commit.id);
}

static bool is_within_bounds(const struct afs_entry *confirmed, enum afs_object_kind kind, uint64_t number)
{
	return kind == AFS_OBJECT_PACK ? number <= confirmed->epoch : number < confirmed->self.number;
}

static int mark(void *arg, const struct afs_ref *ref, struct afs_error *err)
{
	struct marking *marking = arg;
	const struct afs_collection *collection = marking->collection;
	struct afs_item *item = afs_inventory_find(collection->inventory, ref);

	if (item) {
		AFS_LOCKED(&marking->lock);

		item->reached = true;
		item->lasting |= marking->lasting;
	} else if (collection->listed_after && !marking->lenient &&
		   strcmp(ref->owner, marking->session) == 0 &&
		   is_within_bounds(collection->confirmed, ref->kind, ref->number)) {
		g_autofree char *key = afs_ref_key(ref);

		/* The session is damaged, or the listing was short and may have missed pins too. */
		return afs_fail(err, ESTALE, "%s is missing from %s", key, marking->store->url);
	}
	return 0;
}

/* An ancestor's pages are older than this session, so they name nothing of it. If they name an earlier
 * session of the same id, that has a pin of its own. */
static int mark_page(void *arg, const struct afs_ref *ref, struct afs_error *err)
{
	const struct marking *marking = arg;
	const struct afs_collection *collection = marking->collection;

	if (collection->stopped && collection->stopped(collection->arg))
		return afs_fail(err, ECANCELED, "the collection was stopped");
	return strcmp(ref->owner, marking->session) == 0 ? mark(arg, ref, err) : AFS_REACH_SKIP;
}

static int forgive_missing(void *arg G_GNUC_UNUSED, struct afs_error *err)
{
	return err->code == ESTALE ? 0 : afs_error_result(err);
}

static int mark_commit(void *arg, size_t index, struct afs_error *err)
{
	struct marking *marking = arg;
	const struct afs_entry *confirmed = marking->collection->confirmed;
	struct afs_commit_id commit = g_array_index(marking->commits, struct afs_commit_id, index);
	struct afs_ref own = { .kind = AFS_OBJECT_ENTRY, .number = commit.number };
	const struct afs_retained *newest = afs_history_newest(confirmed);
	AFS_AUTO(afs_entry) *entry = NULL;

	g_strlcpy(own.owner, marking->session, sizeof(own.owner));
	if (mark(marking, &own, err) < 0)
		return afs_error_result(err);
	if (newest && newest->commit.number == commit.number)
		return afs_reach_walk(marking->reach, &confirmed->state, err);
	if (afs_log_read_commit(marking->store, marking->session, commit, &entry, err) < 0)
		return marking->lenient ? forgive_missing(NULL, err) : afs_error_result(err);
	return afs_reach_walk(marking->reach, &entry->state, err);
}

static int mark_commits(struct marking *marking, struct afs_error *err)
{
	int rc = afs_parallel(marking->commits->len, COMMITS_AT_ONCE, mark_commit, marking, err);

	g_array_set_size(marking->commits, 0);
	return rc;
}

static struct afs_pin *pin_at(const struct marking *marking, size_t index)
{
	return &g_array_index(marking->pins, struct afs_pin, index);
}

/* A pin on a later commit is not ours to judge, and one on a retained commit costs nothing yet. */
static int judge_pin(void *arg, size_t index, struct afs_error *err)
{
	const struct marking *marking = arg;
	const struct afs_entry *confirmed = marking->collection->confirmed;
	struct afs_pin *pin = pin_at(marking, index);

	if (!pin->commit.number || pin->commit.number > confirmed->self.number ||
	    is_retained(confirmed, pin->commit))
		return 0;
	return afs_pin_judge(marking->store, marking->session, pin, err);
}

static int read_pins(struct marking *marking, GPtrArray **keys, struct afs_error *err)
{
	const struct afs_collection *collection = marking->collection;

	if (collection->listed_after)
		*keys = g_ptr_array_ref(collection->inventory->pins);
	else if (afs_pins_list(marking->store, marking->session, keys, err) < 0)
		return afs_error_result(err);
	if (afs_pins_read(marking->store, *keys, &marking->pins, err) < 0)
		return afs_error_result(err);
	return afs_parallel(marking->pins->len, JUDGES, judge_pin, marking, err);
}

static void add_commit(struct marking *marking, struct afs_commit_id commit)
{
	GArray *commits = marking->commits;
	const struct afs_commit_id *last =
		commits->len ? &g_array_index(commits, struct afs_commit_id, commits->len - 1) : NULL;

	if (!last || last->number != commit.number || !afs_id_equal(last->id, commit.id))
		g_array_append_val(commits, commit);
}

static void add_pinned(struct marking *marking, enum afs_pin_state state)
{
	for (guint i = 0; i < marking->pins->len; i++) {
		const struct afs_pin *pin = pin_at(marking, i);

		if (pin->state == state &&
		    (state != AFS_PIN_UNJUDGED || is_retained(marking->collection->confirmed, pin->commit)))
			add_commit(marking, pin->commit);
	}
}

static void add_retained(struct marking *marking, bool lasting)
{
	const struct afs_entry *confirmed = marking->collection->confirmed;

	for (guint i = 0; i < confirmed->retained->len; i++) {
		const struct afs_retained *item = &g_array_index(confirmed->retained, struct afs_retained, i);

		if (afs_history_is_lasting(confirmed, item) == lasting)
			add_commit(marking, item->commit);
	}
}

/* What lasts goes first, since a shared page is visited once. */
static int mark_all(struct marking *marking, struct afs_error *err)
{
	struct afs_reader *reader = marking->collection->reader;
	AFS_AUTO(afs_reach) *strict =
		afs_reach_new(reader, &(struct afs_reach_visitor){ mark_page, mark, NULL, marking });
	AFS_AUTO(afs_reach) *lenient = afs_reach_new(
		reader, &(struct afs_reach_visitor){ mark_page, mark, forgive_missing, marking });

	marking->reach = strict;
	marking->lasting = true;
	add_pinned(marking, AFS_PIN_NEEDED);
	add_pinned(marking, AFS_PIN_UNJUDGED);
	add_retained(marking, true);
	if (mark_commits(marking, err) < 0)
		return afs_error_result(err);

	marking->lasting = false;
	add_retained(marking, false);
	if (mark_commits(marking, err) < 0)
		return afs_error_result(err);

	/* If part of such a commit is gone, it was pinned too late, and no fork was or will be made of it. */
	marking->reach = lenient;
	marking->lenient = marking->lasting = true;
	add_pinned(marking, AFS_PIN_PASSED_ON);
	add_pinned(marking, AFS_PIN_PENDING);
	return mark_commits(marking, err);
}

static int remove_keys(const struct marking *marking, const GPtrArray *keys, struct afs_error *err)
{
	if (!keys->len || marking->collection->dry_run)
		return 0;
	return afs_store_remove(marking->store, (const char *const *)keys->pdata, keys->len, err);
}

static int remove_spent_pins(const struct marking *marking, struct afs_collected *result,
			     struct afs_error *err)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new();

	for (guint i = 0; i < marking->pins->len; i++) {
		const struct afs_pin *pin = pin_at(marking, i);

		if (pin->state == AFS_PIN_SPENT)
			g_ptr_array_add(keys, (char *)pin->key);
		else
			result->pins_left += pin->commit.number != 0;
	}
	result->pins_removed = keys->len;
	return remove_keys(marking, keys, err);
}

static int remove_unreached(const struct marking *marking, enum afs_object_kind kind,
			    struct afs_collected *result, struct afs_error *err)
{
	const struct afs_collection *collection = marking->collection;
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; i < collection->inventory->items->len; i++) {
		struct afs_item *item = &g_array_index(collection->inventory->items, struct afs_item, i);

		if (item->kind != kind || item->reached || afs_item_is_fence(item) ||
		    !is_within_bounds(collection->confirmed, kind, item->number))
			continue;
		g_ptr_array_add(keys, afs_item_key(collection->inventory, item));
		item->deleted = true;
		result->objects++;
		result->bytes += item->size;
	}
	return remove_keys(marking, keys, err);
}

static int check_listing(const struct afs_collection *collection, struct afs_error *err)
{
	struct afs_ref own = { .kind = AFS_OBJECT_ENTRY, .number = collection->confirmed->self.number };

	g_strlcpy(own.owner, collection->inventory->session, sizeof(own.owner));
	if (collection->listed_after && !afs_inventory_find(collection->inventory, &own))
		return afs_fail(err, ESTALE, "the listing of session %s lacks its newest entry", own.owner);
	return 0;
}

int afs_collect(const struct afs_collection *collection, struct afs_collected *ret, struct afs_error *err)
{
	const struct afs_entry *confirmed = collection->confirmed;
	g_autoptr(GArray) commits = g_array_new(FALSE, FALSE, sizeof(struct afs_commit_id));
	g_autoptr(GPtrArray) pin_keys = NULL;
	struct marking marking = { .collection = collection,
				   .store = collection->reader->store,
				   .session = collection->inventory->session,
				   .commits = commits };
	struct afs_collected result = { 0 };

	g_assert(confirmed->kind == AFS_ENTRY_TOMBSTONE || afs_entry_has_manifest(confirmed));
	g_assert(confirmed->kind != AFS_ENTRY_TOMBSTONE || !confirmed->retained->len);
	g_assert(confirmed->kind != AFS_ENTRY_COMMIT || !collection->listed_after);

	/* Each name goes before what it names. */
	bool failed = check_listing(collection, err) < 0 || read_pins(&marking, &pin_keys, err) < 0 ||
		      mark_all(&marking, err) < 0 || remove_spent_pins(&marking, &result, err) < 0 ||
		      remove_unreached(&marking, AFS_OBJECT_ENTRY, &result, err) < 0 ||
		      remove_unreached(&marking, AFS_OBJECT_PACK, &result, err) < 0;

	g_clear_pointer(&marking.pins, g_array_unref);
	if (failed)
		return afs_wrap(err, "collect session %s", marking.session);
	*ret = result;
	return 0;
}

int afs_collect_ended(struct afs_reader *reader, const char *session, const struct afs_entry *ended,
		      bool dry_run, struct afs_inventory **ret_inventory, struct afs_collected *ret,
		      struct afs_error *err)
{
	AFS_AUTO(afs_inventory) *inventory = NULL;

	if (afs_inventory_take(reader->store, session, &inventory, err) < 0)
		return afs_error_result(err);

	struct afs_collection collection = { .reader = reader,
					     .confirmed = ended,
					     .inventory = inventory,
					     .listed_after = !dry_run,
					     .dry_run = dry_run };

	if (afs_collect(&collection, ret, err) < 0)
		return afs_error_result(err);
	*ret_inventory = g_steal_pointer(&inventory);
	return 0;
}
