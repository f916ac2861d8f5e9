#include "base/link_text.h"
#include "store/s3.h"

#define PAGE_KEYS 1000
/* A bucket full of delete markers has pages without keys; a broken server has them for ever. */
#define MAX_EMPTY_PAGES 1000
/* How many keys of a flat listing are fetched just to sort them. */
#define MAX_SORTED_KEYS (8 * PAGE_KEYS)
/* What MinIO's own tokens end in. After a key, it asks for a walk with no limit. */
#define MINIO_WHOLE_WALK "[minio_cache:v2,return:]"

struct listing {
	struct afs_s3_store *s3;
	const struct afs_list *list;
	const char *prefix; /* this and last_key include the store's prefix */
	GString *last_key;  /* the last visited, or else where to start */
	uint64_t visited;
	uint64_t limit;
	bool is_seaweed, is_minio;
	bool asks_whole_walk;
};

static int fetch_page(struct listing *listing, const char *token, struct afs_s3_page **ret,
		      struct afs_error *err)
{
	const struct afs_list *list = listing->list;
	g_autoptr(GArray) query = afs_fields_new();
	g_autofree char *max_keys =
		g_strdup_printf("%d", (int)MIN(listing->limit - listing->visited, PAGE_KEYS));
	bool starts_late = !token && strcmp(listing->last_key->str, listing->prefix) >= 0 &&
			   list->start_after && *list->start_after;
	g_autofree char *start_after =
		g_strconcat(listing->last_key->str, listing->asks_whole_walk ? MINIO_WHOLE_WALK : NULL, NULL);
	AFS_AUTO_REPLY reply = { 0 };

	afs_fields_add(query, "list-type", "2");
	afs_fields_add(query, "encoding-type", "url");
	afs_fields_add(query, "max-keys", max_keys);
	afs_fields_add(query, "prefix", listing->prefix);
	afs_fields_add(query, "delimiter", list->directories ? "/" : NULL);
	afs_fields_add(query, "start-after", starts_late ? start_after : NULL);
	afs_fields_add(query, "continuation-token", token);

	const struct afs_s3_request request = { .method = "GET", .query = query, .bill.lists = 1 };
	if (afs_s3_send(listing->s3, &request, &reply, err) == 0) {
		listing->is_seaweed = afs_s3_server_is(&reply, "SeaweedFS");
		listing->is_minio = afs_s3_server_is(&reply, "MinIO");
		return afs_s3_parse_page(afs_bytes_of(reply.body), ret, err);
	}
	if (err->code == ENOENT)
		return afs_fail(
			err, ENXIO,
			"the server took the bucket for an object; check the endpoint and the addressing");
	return afs_error_result(err);
}

/* The contract is checked before any key of the page is handed on. */
static int check_page(const struct listing *listing, const struct afs_s3_page *page, const char *token,
		      struct afs_error *err)
{
	if (token && g_strcmp0(token, page->next_token) == 0)
		return afs_fail(err, EPROTO, "the server repeats a page of the listing");
	for (guint i = 0; i < page->entries->len; i++) {
		const char *key = g_array_index(page->entries, struct afs_s3_entry, i).key;

		if (!g_str_has_prefix(key, listing->prefix))
			return afs_fail(err, EPROTO, "the server lists keys that were not asked for");
		if (listing->visited && strcmp(key, listing->last_key->str) < 0)
			return afs_fail(err, EPROTO,
					"the server does not list keys in order, so it cannot be a store");
	}
	return 0;
}

/* SeaweedFS walks its folders, so it gives a/x before a-. Its order is ours only among the keys of one
 * folder, and its start-after may skip keys that come later. */
static bool may_be_out_of_order(const struct listing *listing, const struct afs_s3_page *page)
{
	if (!listing->is_seaweed)
		return false;
	for (guint i = 0; page->next_token && i < page->entries->len; i++) {
		const char *key = g_array_index(page->entries, struct afs_s3_entry, i).key;

		if (g_str_has_prefix(key, listing->prefix) && strchr(key + strlen(listing->prefix), '/'))
			return true;
	}
	return listing->list->start_after && *listing->list->start_after;
}

/* All that is under prefix, as one page; with a limit, at least that much of it. */
static int fetch_whole(const struct listing *listing, const char *prefix, bool directories, uint64_t limit,
		       struct afs_s3_page **ret, struct afs_error *err)
{
	const struct afs_list list = { .directories = directories };
	struct listing all = { .s3 = listing->s3,
			       .list = &list,
			       .prefix = prefix,
			       .last_key = listing->last_key,
			       .limit = limit };
	AFS_AUTO(afs_s3_page) *whole = NULL;
	int rc = fetch_page(&all, NULL, &whole, err) ?: check_page(&all, whole, NULL, err);

	if (rc < 0)
		return rc;
	g_assert(whole);
	while (whole->next_token && whole->entries->len < limit) {
		AFS_AUTO(afs_s3_page) *next = NULL;

		rc = fetch_page(&all, whole->next_token, &next, err)
			     ?: check_page(&all, next, whole->next_token, err);
		if (rc < 0)
			return rc;
		afs_s3_page_append(whole, next);
	}
	afs_s3_page_sort(whole);
	*ret = g_steal_pointer(&whole);
	return 0;
}

/* Returns whether entry is a folder with no keys, which SeaweedFS goes on listing for a while. */
static int is_empty_folder(const struct listing *listing, const struct afs_s3_entry *entry,
			   struct afs_error *err)
{
	AFS_AUTO(afs_s3_page) *inside = NULL;

	if (!listing->is_seaweed || !entry->is_folded)
		return false;
	if (fetch_whole(listing, entry->key, false, 1, &inside, err) < 0)
		return afs_s3_wrap(listing->s3, "list", listing->list->prefix ?: "", err);
	return inside->entries->len == 0;
}

static int visit_entry(struct listing *listing, struct afs_s3_entry *entry, struct afs_error *err)
{
	/* Some servers repeat the folded name that a page starts in. */
	if (strcmp(entry->key, listing->last_key->str) <= 0)
		return 0;

	int is_empty = is_empty_folder(listing, entry, err);
	if (is_empty)
		return MIN(is_empty, 0);
	g_string_assign(listing->last_key, entry->key);
	listing->visited++;
	if (!*entry->info.storage_class)
		g_strlcpy(entry->info.storage_class, "STANDARD", sizeof(entry->info.storage_class));

	int rc = listing->list->visit(listing->list->arg, entry->key + strlen(listing->s3->address->prefix),
				      entry->is_folded ? NULL : &entry->info, err);
	return MIN(rc, 0);
}

static int visit_page(struct listing *listing, const struct afs_s3_page *page, struct afs_error *err)
{
	int rc = 0;

	for (guint i = 0; rc == 0 && i < page->entries->len && listing->visited < listing->limit; i++)
		rc = visit_entry(listing, &g_array_index(page->entries, struct afs_s3_entry, i), err);
	return rc;
}

/* For a server that gives keys out of order. A large tree is taken folder by folder, so that a caller who
 * wants a few keys does not pay for all. The depth is bounded by the length of a key. */
static int list_sorted(struct listing *listing, const char *prefix,
		       struct afs_error *err) /* NOLINT(misc-no-recursion) */
{
	bool folds = listing->list->directories;
	AFS_AUTO(afs_s3_page) *page = NULL;

	if (fetch_whole(listing, prefix, folds, folds ? UINT64_MAX : MAX_SORTED_KEYS, &page, err) < 0)
		return afs_s3_wrap(listing->s3, "list", listing->list->prefix ?: "", err);
	if (!page->next_token)
		return visit_page(listing, page, err);
	g_clear_pointer(&page, afs_s3_page_free);
	if (fetch_whole(listing, prefix, true, UINT64_MAX, &page, err) < 0)
		return afs_s3_wrap(listing->s3, "list", listing->list->prefix ?: "", err);

	int rc = 0;

	for (guint i = 0; rc == 0 && i < page->entries->len && listing->visited < listing->limit; i++) {
		struct afs_s3_entry *entry = &g_array_index(page->entries, struct afs_s3_entry, i);
		const char *last = listing->last_key->str;

		if (!entry->is_folded)
			rc = visit_entry(listing, entry, err);
		else if (strlen(entry->key) > strlen(prefix) &&
			 strncmp(entry->key, last, strlen(entry->key)) >= 0)
			rc = list_sorted(listing, entry->key, err);
	}
	return rc;
}

static size_t depth_at(const struct afs_s3_page *page, guint index)
{
	return afs_path_depth(g_array_index(page->entries, struct afs_s3_entry, index).key);
}

/* Asked to start inside a/, MinIO counts the keys of a-b/ against the limit of its walk. At that limit it
 * leaves folders unfinished, and gives at most one more key of each folder above. */
static bool may_have_holes(const struct listing *listing, const struct afs_s3_page *first)
{
	const char *start = listing->last_key->str;
	guint count = first->entries->len;

	if (!listing->is_minio || !g_str_has_prefix(start, listing->prefix) ||
	    !strchr(start + strlen(listing->prefix), '/'))
		return false;
	return !first->next_token || count < 2 || depth_at(first, count - 1) < depth_at(first, count - 2);
}

static int list_pages(struct listing *listing, struct afs_error *err)
{
	const char *shown = listing->list->prefix ?: "";
	g_autofree char *token = NULL;

	for (int empty_pages = 0; empty_pages < MAX_EMPTY_PAGES;) {
		AFS_AUTO(afs_s3_page) *page = NULL;
		uint64_t before = listing->visited;

		if (fetch_page(listing, token, &page, err) < 0 || check_page(listing, page, token, err) < 0)
			return afs_s3_wrap(listing->s3, "list", shown, err);

		if (!token && !listing->asks_whole_walk && may_have_holes(listing, page)) {
			listing->asks_whole_walk = true;
			continue;
		}
		if (may_be_out_of_order(listing, page))
			return list_sorted(listing, listing->prefix, err);

		int rc = visit_page(listing, page, err);
		if (rc < 0 || !page->next_token || listing->visited == listing->limit)
			return rc;
		g_free(token);
		token = g_steal_pointer(&page->next_token);
		empty_pages = listing->visited == before ? empty_pages + 1 : 0;
	}
	afs_error_set(err, EPROTO, 0,
		      "%d pages in a row had no keys; if the bucket is versioned, expire its delete markers",
		      MAX_EMPTY_PAGES);
	return afs_s3_wrap(listing->s3, "list", shown, err);
}

int afs_s3_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	g_autofree char *prefix = g_strconcat(s3->address->prefix, list->prefix, NULL);
	g_autoptr(GString) last_key =
		g_string_append(g_string_new(s3->address->prefix), list->start_after ?: "");
	struct listing listing = {
		.s3 = s3,
		.list = list,
		.prefix = prefix,
		.last_key = last_key,
		.limit = list->limit ?: UINT64_MAX,
	};

	/* No key can match, and MinIO would refuse the request. */
	if (strcmp(last_key->str, prefix) > 0 && !g_str_has_prefix(last_key->str, prefix))
		return 0;
	return list_pages(&listing, err);
}
