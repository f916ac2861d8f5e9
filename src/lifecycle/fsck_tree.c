#include "lifecycle/fsck_tree.h"

#include <inttypes.h>

#include "workspace/files.h"
#include "workspace/tree.h"

#define NUMBERED_KEY_SIZE(numbers) (AFS_KEY_PREFIX_SIZE + (numbers) * sizeof(uint64_t))

/* The inodes that may have had records in a page that cannot be read. */
struct lost_range {
	uint64_t first, last;
};

/* What the records of one inode add up to. */
struct tally {
	struct afs_inode inode; /* mode is 0 if it has no sound record */
	bool present;
	uint64_t parents, subdirectories, children, data_bytes, data_end, xattr_bytes, target_size;
};

struct scan {
	const struct afs_fsck_tree *tree;
	struct afs_call call;
	struct afs_view view;
	struct tally tally;
	uint64_t inodes, bytes;
	bool has_root;
	/* A link is recorded three times. Sums of hashes show that the sets agree, with no lookups. */
	uint64_t names_less_listings, parents_less_listings;
	GHashTable *parent_of; /* each directory's */
	GArray *lost;
};

static void report_inode(struct scan *scan, uint64_t ino, const char *message)
{
	g_autofree char *path = NULL;
	g_autofree char *numbered = g_strdup_printf("inode %" PRIu64 ": %s", ino, message);

	afs_tree_path(&scan->view, ino, &path);
	scan->tree->report(scan->tree->arg, path, path ? message : numbered);
}

static void report_link(struct scan *scan, const struct afs_link *link, const char *message)
{
	g_autofree char *dir = NULL;

	if (afs_tree_path(&scan->view, link->dir, &dir) < 0)
		dir = g_strdup_printf("(inode %" PRIu64 ")", link->dir);

	g_autofree char *path = g_build_filename(dir, link->name, NULL);

	scan->tree->report(scan->tree->arg, path, message);
}

static bool is_lost(const struct scan *scan, uint64_t ino)
{
	for (guint i = 0; i < scan->lost->len; i++) {
		const struct lost_range *range = &g_array_index(scan->lost, struct lost_range, i);

		if (range->first <= ino && ino <= range->last)
			return true;
	}
	return false;
}

/* They come in order, and again in the second pass. Neighbours merge, so a lost pack makes few. */
static void note_lost(GArray *lost, struct lost_range range)
{
	struct lost_range *previous =
		lost->len ? &g_array_index(lost, struct lost_range, lost->len - 1) : NULL;

	if (previous && range.first <= previous->last)
		previous->last = MAX(previous->last, range.last);
	else
		g_array_append_val(lost, range);
}

static uint64_t hash_of_place(uint64_t dir, uint64_t cookie, uint64_t ino, uint32_t type)
{
	const uint64_t fields[] = { dir, cookie, ino, type };

	return afs_hash(afs_bytes_at(fields, sizeof(fields)), 0);
}

static bool take_link(struct scan *scan, const struct afs_record *record)
{
	bool listing = afs_key_kind(record->key) == AFS_KEY_LISTING;
	struct tally *tally = &scan->tally;
	struct afs_link link;

	if (!(listing ? afs_listing_decode : afs_name_decode)(record->key, record->value, &link))
		return false;

	uint64_t place = hash_of_place(link.dir, link.cookie, link.ino, link.type);
	uint64_t named = afs_hash(afs_bytes_of_text(link.name), place);

	scan->names_less_listings += listing ? -named : named;
	if (listing) {
		scan->parents_less_listings -= place;
		tally->children++;
		tally->subdirectories += S_ISDIR(link.type);
	}
	return S_ISDIR(tally->inode.mode) && link.cookie < tally->inode.next_cookie &&
	       (!listing || record->key.size == NUMBERED_KEY_SIZE(1));
}

static bool take_parent(struct scan *scan, struct afs_bytes key)
{
	const struct afs_inode *inode = &scan->tally.inode;
	uint64_t dir = afs_key_number(key, 0);

	scan->tally.parents++;
	scan->parents_less_listings +=
		hash_of_place(dir, afs_key_number(key, 1), inode->ino, inode->mode & S_IFMT);
	if (S_ISDIR(inode->mode))
		g_hash_table_insert(scan->parent_of, GSIZE_TO_POINTER(inode->ino), GSIZE_TO_POINTER(dir));
	return key.size == NUMBERED_KEY_SIZE(2);
}

static bool take_extent(struct scan *scan, const struct afs_record *record)
{
	struct tally *tally = &scan->tally;
	struct afs_extent extent;

	if (!afs_extent_decode(record->key, record->value, &extent))
		return false;

	g_autofree char *damage =
		scan->tree->objects ? afs_fsck_objects_damage(scan->tree->objects, &extent.frame) : NULL;
	bool in_order = extent.start >= tally->data_end;

	if (damage)
		report_inode(scan, tally->inode.ino, damage);
	tally->data_bytes += extent.end - extent.start;
	tally->data_end = extent.end;
	return in_order && S_ISREG(tally->inode.mode) && extent.end <= tally->inode.size &&
	       record->key.size == NUMBERED_KEY_SIZE(1);
}

/* False if it is malformed, or does not suit its inode. */
static bool take_record(struct scan *scan, const struct afs_record *record)
{
	struct afs_bytes suffix = afs_key_suffix(record->key), value = record->value;
	struct tally *tally = &scan->tally;
	struct afs_inode inode;

	switch (afs_key_kind(record->key)) {
	case AFS_KEY_INODE:
		if (!suffix.size && afs_inode_decode(tally->inode.ino, value, &inode))
			tally->inode = inode;
		return !suffix.size;
	case AFS_KEY_EXTENT:
		return take_extent(scan, record);
	case AFS_KEY_LISTING:
	case AFS_KEY_NAME:
		return take_link(scan, record);
	case AFS_KEY_PARENT:
		return take_parent(scan, record->key);
	case AFS_KEY_TARGET:
		tally->target_size = value.size;
		return S_ISLNK(tally->inode.mode) && !suffix.size && value.size < PATH_MAX &&
		       !memchr(value.data, 0, value.size);
	case AFS_KEY_XATTR:
		tally->xattr_bytes += suffix.size + 1 + value.size;
		return suffix.size && suffix.size <= XATTR_NAME_MAX && !memchr(suffix.data, 0, suffix.size) &&
		       value.size <= XATTR_SIZE_MAX;
	default:
		return false;
	}
}

static bool links_add_up(const struct tally *tally)
{
	const struct afs_inode *inode = &tally->inode;

	if (!S_ISDIR(inode->mode))
		return inode->nlink == tally->parents;
	if (!inode->nlink)
		return !tally->parents && !tally->children;
	return inode->nlink == 2 + tally->subdirectories && tally->parents == (inode->ino != AFS_ROOT_INO) &&
	       inode->next_cookie >= AFS_FIRST_COOKIE;
}

static const char *flaw_of(struct scan *scan, const struct tally *tally)
{
	const struct afs_inode *inode = &tally->inode;
	struct afs_bytes value;
	struct afs_key key;

	if (!inode->mode)
		return "its inode is missing or malformed";
	if (inode->ino >= scan->tree->state->usage.next_ino)
		return "its inode number was never given out";
	if (!links_add_up(tally))
		return "its count of links is wrong";
	if (inode->data_bytes != tally->data_bytes || inode->xattr_bytes != tally->xattr_bytes)
		return "its count of bytes is wrong";
	if (S_ISLNK(inode->mode) && (!inode->size || inode->size != tally->target_size))
		return "its target is missing or of the wrong length";
	if (!inode->nlink &&
	    afs_view_get(&scan->view, afs_key_numbered(&key, 0, AFS_KEY_ORPHAN, inode->ino), &value) == 0)
		return "it has no name, and is not listed for removal";
	return NULL;
}

static void finish_inode(struct scan *scan)
{
	const struct tally *tally = &scan->tally;
	const char *flaw = tally->present && !is_lost(scan, tally->inode.ino) ? flaw_of(scan, tally) : NULL;

	if (flaw)
		report_inode(scan, tally->inode.ino, flaw);
	scan->has_root |=
		tally->inode.ino == AFS_ROOT_INO && S_ISDIR(tally->inode.mode) && tally->inode.nlink;
	scan->inodes += tally->inode.mode != 0;
	scan->bytes += tally->inode.data_bytes + tally->inode.xattr_bytes;
}

static void check_orphan(struct scan *scan, struct afs_bytes key)
{
	struct afs_inode inode;
	int rc = afs_tree_inode(&scan->view, afs_key_number(key, 0), &inode);

	if (afs_key_kind(key) != AFS_KEY_ORPHAN || key.size != NUMBERED_KEY_SIZE(1) || rc == -ESTALE ||
	    (rc == 0 && inode.nlink))
		report_inode(scan, afs_key_number(key, 0), "it is wrongly listed for removal");
}

static void check_record(struct scan *scan, const struct afs_record *record)
{
	uint64_t ino = afs_key_ino(record->key);

	if (ino == 0) {
		if (afs_key_kind(record->key) != AFS_KEY_NOTE)
			check_orphan(scan, record->key);
		return;
	}
	if (ino != scan->tally.inode.ino) {
		finish_inode(scan);
		scan->tally = (struct tally){ .inode.ino = ino, .present = true };
	}
	if (!take_record(scan, record) && !is_lost(scan, ino))
		report_inode(scan, ino, "one of its records is malformed");
}

static bool link_has_record(struct scan *scan, struct afs_bytes key, struct afs_bytes expected)
{
	struct afs_bytes value;

	return afs_view_get(&scan->view, key, &value) > 0 && afs_bytes_compare(value, expected) == 0;
}

static bool link_is_whole(struct scan *scan, const struct afs_link *link)
{
	struct afs_key name, listing, parent;
	struct afs_inode inode;
	struct afs_value value;

	afs_key_numbered(&parent, link->ino, AFS_KEY_PARENT, link->dir);
	return afs_tree_inode(&scan->view, link->ino, &inode) == 0 && (inode.mode & S_IFMT) == link->type &&
	       link_has_record(scan, afs_key_named(&name, link->dir, AFS_KEY_NAME, link->name),
			       afs_name_encode(link, &value)) &&
	       link_has_record(scan, afs_key_numbered(&listing, link->dir, AFS_KEY_LISTING, ~link->cookie),
			       afs_listing_encode(link, &value)) &&
	       link_has_record(scan, afs_key_add_number(&parent, link->cookie), afs_bytes_of_text(""));
}

/* The second pass, which only a damaged tree needs. */
static void name_broken_link(struct scan *scan, const struct afs_record *record)
{
	enum afs_key_kind kind = afs_key_kind(record->key);
	struct afs_link link;

	if (!(kind == AFS_KEY_LISTING && afs_listing_decode(record->key, record->value, &link)) &&
	    !(kind == AFS_KEY_NAME && afs_name_decode(record->key, record->value, &link)))
		return;
	if (is_lost(scan, link.ino))
		report_link(scan, &link, "a page that describes it cannot be read");
	else if (!is_lost(scan, link.dir) && !link_is_whole(scan, &link))
		report_link(scan, &link, "the records of this name disagree");
}

static void each_record(struct scan *scan, void (*visit)(struct scan *scan, const struct afs_record *record))
{
	AFS_AUTO_CURSOR cursor;
	struct afs_key key;
	int rc;

	afs_cursor_init(&cursor, &scan->view, afs_key(&key, 0, 0), 0);
	while (!scan->view.store_failed && (rc = afs_cursor_next(&cursor)) != 0) {
		struct lost_range lost;

		if (rc > 0) {
			visit(scan, &cursor.record);
			continue;
		}
		scan->tree->report(scan->tree->arg, NULL, scan->call.err.msg);
		afs_cursor_skip_page(&cursor, &lost.first, &lost.last);
		note_lost(scan->lost, lost);
	}
}

/* A directory that is known to lead to the root, or is reported, leaves the table. */
static void check_for_cycles(struct scan *scan)
{
	guint count = 0;
	g_autofree void **dirs = g_hash_table_get_keys_as_array(scan->parent_of, &count);

	for (guint i = 0; i < count; i++) {
		g_autoptr(GHashTable) trail = g_hash_table_new(NULL, NULL);
		void *dir = dirs[i], *parent = NULL;

		for (; g_hash_table_steal_extended(scan->parent_of, dir, NULL, &parent); dir = parent)
			g_hash_table_add(trail, dir);
		if (g_hash_table_contains(trail, dir))
			report_inode(scan, GPOINTER_TO_SIZE(dir), "the directory is inside itself");
	}
}

static void check_totals(struct scan *scan)
{
	const struct afs_fsck_tree *tree = scan->tree;

	if (!scan->has_root)
		tree->report(tree->arg, "/", "the root directory is missing");
	if (scan->inodes != tree->state->usage.inodes || scan->bytes != tree->state->usage.bytes)
		tree->report(tree->arg, NULL, "the totals of files and bytes are wrong");
	if (scan->names_less_listings || scan->parents_less_listings)
		tree->report(tree->arg, NULL, "directories and their files disagree about links");
}

int afs_fsck_tree_check(const struct afs_fsck_tree *tree, struct afs_error *err)
{
	g_autoptr(GHashTable) parent_of = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) lost = g_array_new(FALSE, FALSE, sizeof(struct lost_range));
	struct scan scan = { .tree = tree, .call.may_wait = true, .parent_of = parent_of, .lost = lost };

	scan.view = (struct afs_view){ .reader = tree->reader, .state = tree->state, .call = &scan.call };
	each_record(&scan, check_record);
	finish_inode(&scan);
	check_for_cycles(&scan);
	if (!lost->len)
		check_totals(&scan);
	if (lost->len || scan.names_less_listings || scan.parents_less_listings)
		each_record(&scan, name_broken_link);
	afs_view_release(&scan.view);
	return scan.view.store_failed ? afs_fail(err, EIO, "%s", scan.call.err.msg) : 0;
}
