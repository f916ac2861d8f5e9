/* Saving while a page of the tree is damaged in the store. */
#include "workspace_support.h"

#include <fcntl.h>

#include "base/io.h"
#include "workspace/commit.h"
#include "workspace/internal.h"

#define OLD_FILES 12
#define FILES 40

/* What each file holds, by the operations that succeeded. */
struct files {
	uint64_t inos[FILES]; /* 0 for one that does not exist */
	char texts[FILES][16];
};

static const char *name_of(unsigned index)
{
	static char name[16];

	g_snprintf(name, sizeof(name), "file%u", index);
	return name;
}

static bool succeeds(int rc)
{
	if (rc != -EIO)
		assert_int_equal(rc, 0);
	return rc == 0;
}

static void create(struct rig *rig, struct files *files, unsigned index)
{
	struct afs_new_inode file = { .mode = S_IFREG, .data = afs_bytes_of_text(name_of(index)) };
	struct stat st;

	if (!succeeds(afs_create(rig->ws, CALL, AFS_ROOT_INO, name_of(index), &file, &st)))
		return;
	files->inos[index] = st.st_ino;
	g_strlcpy(files->texts[index], name_of(index), sizeof(files->texts[index]));
}

static void put_byte(struct rig *rig, struct files *files, unsigned index, size_t offset)
{
	if (files->inos[index] &&
	    succeeds(afs_write(rig->ws, CALL, files->inos[index], offset, afs_bytes_of_text("+"), 0)))
		files->texts[index][offset] = '+';
}

/* False if the file cannot be read. It never has other bytes than it should. */
static bool reads_back(struct rig *rig, const struct files *files, unsigned index)
{
	char text[sizeof(files->texts[index])] = "";
	size_t size = 0;

	if (!succeeds(afs_read(rig->ws, CALL, files->inos[index], 0, text, sizeof(text) - 1, &size)))
		return false;
	assert_string_equal(text, files->texts[index]);
	return true;
}

static void check_all(struct rig *rig, const struct files *files)
{
	for (unsigned i = 0; i < FILES; i++) {
		struct stat st;

		assert_int_equal(afs_lookup(rig->ws, CALL, AFS_ROOT_INO, name_of(i), &st),
				 files->inos[i] ? 0 : -ENOENT);
		assert_true(!files->inos[i] || reads_back(rig, files, i));
	}
}

/* Appends the references to a page and all beneath it. */
static void list_pages(struct afs_view *view, struct afs_page *parent, uint32_t index, GArray *refs)
{
	AFS_AUTO(afs_page) *page = NULL;
	struct afs_ref ref = view->state->root;

	if (parent)
		afs_page_child(parent, index, &ref);
	g_array_append_val(refs, ref);
	assert_int_equal(afs_view_page(view, parent, index, &page), 0);
	for (uint32_t i = 0; page->level && i < page->count; i++)
		list_pages(view, page, i, refs);
}

/* Opens a new session whose files are all in pages, and returns the references to those. */
static GArray *make_old_files(struct rig *rig, struct files *files)
{
	GArray *refs = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));

	rig_open(rig);
	for (unsigned i = 0; i < OLD_FILES; i++)
		create(rig, files, i);
	rig_reopen(rig);

	AFS_AUTO_VIEW view = { .reader = rig->ws->reader, .state = &rig->ws->state, .call = CALL };

	assert_null(view.state->delta);
	list_pages(&view, NULL, 0, refs);
	return refs;
}

/* Damages the page, or mends it. */
static void flip(struct rig *rig, const struct afs_ref *page)
{
	g_autofree char *key = afs_ref_key(page);
	g_autofree char *path = g_build_filename(rig->store->url, key, NULL);
	AFS_AUTO_FD int fd = open(path, O_RDWR | O_CLOEXEC);
	uint8_t byte = 0;

	assert_int_equal(afs_pread_all(fd, &byte, 1, page->offset), 0);
	byte ^= 1;
	assert_int_equal(afs_pwrite_all(fd, afs_bytes_at(&byte, 1), page->offset), 0);
}

/* With no page in memory, but the files' earlier operations done. */
static void sync_cold(struct rig *rig)
{
	struct afs_call call = { .may_wait = true };

	afs_lru_clear(rig->ws->reader->pages);
	if (afs_workspace_sync(rig->ws, &call) < 0)
		fail_msg("%s", call.err.msg);
}

static void work(struct rig *rig, struct files *files)
{
	for (unsigned i = OLD_FILES; i < FILES - 1; i++) {
		unsigned old = i % OLD_FILES;

		create(rig, files, i);
		put_byte(rig, files, old, strlen(files->texts[old]));
		if (old % 3 == 0 && files->inos[old] &&
		    succeeds(afs_unlink(rig->ws, CALL, AFS_ROOT_INO, name_of(old))))
			files->inos[old] = 0;
		if (i % 2)
			sync_cold(rig);
		if (i > OLD_FILES + 1)
			put_byte(rig, files, i - 2, 1);
	}
}

static const struct saving {
	const char *name;
	size_t delta_bytes;
} savings[] = {
	{ "every commit is a checkpoint", 1 },
	{ "most commits are deltas", 2000 },
};

static void test_work_is_saved_whichever_page_is_damaged(void **state)
{
	struct rig *rig = *state;
	const struct saving *saving = rig->row;

	for (guint victim = 0, count = 1; victim < count; victim++) {
		g_autofree char *session = g_strdup_printf("victim%u", victim);
		struct files files = { 0 };

		rig->config.session = session;
		afs_delta_bytes = 1;

		g_autoptr(GArray) pages = make_old_files(rig, &files);

		count = pages->len;
		assert_in_range(count, 8, 40);
		afs_delta_bytes = saving->delta_bytes;
		create(rig, &files, FILES - 1);
		flip(rig, &g_array_index(pages, struct afs_ref, victim));
		sync_cold(rig);
		rig_reopen(rig);
		work(rig, &files);
		rig_reopen(rig);
		for (unsigned i = 0; i < FILES; i++)
			if (files.inos[i] && !reads_back(rig, &files, i))
				assert_in_range(i, 0, OLD_FILES - 1);

		flip(rig, &g_array_index(pages, struct afs_ref, victim));
		check_all(rig, &files);
		afs_delta_bytes = 1;
		put_byte(rig, &files, 1, 0);
		rig_reopen(rig);
		assert_null(rig->ws->state.delta);
		check_all(rig, &files);
		g_clear_pointer(&rig->ws, afs_workspace_free);
	}
}

/* Its old extents could not be removed, and would show again once the page was mended. */
static void test_an_overwrite_waits_for_the_page_of_the_old_bytes(void **state)
{
	struct rig *rig = *state;
	struct files files = { 0 };

	afs_delta_bytes = 1;

	g_autoptr(GArray) pages = make_old_files(rig, &files);

	put_byte(rig, &files, 0, 1);
	flip(rig, &g_array_index(pages, struct afs_ref, 0));
	g_clear_pointer(&rig->ws, afs_workspace_free);
	assert_int_equal(afs_workspace_open(&rig->config, &rig->ws, &(struct afs_error){ 0 }), -EIO);
	flip(rig, &g_array_index(pages, struct afs_ref, 0));
	rig_open(rig);
	check_all(rig, &files);
}

/* fsck keeps one view for a whole tree, and must not call a page damaged that it merely could not get. */
static void test_a_failure_of_the_store_after_damage_is_not_taken_for_more(void **state)
{
	struct rig *rig = *state;

	afs_delta_bytes = 1;

	g_autoptr(GArray) pages = make_old_files(rig, &(struct files){ 0 });
	const struct afs_ref *root = &g_array_index(pages, struct afs_ref, 0);
	AFS_AUTO(afs_reader) *reader = afs_reader_new(rig->store, NULL, 0, 0);
	AFS_AUTO_VIEW view = { .reader = reader, .state = &rig->ws->state, .call = CALL };
	struct afs_page *page = NULL;

	flip(rig, root);
	assert_int_equal(afs_view_page(&view, NULL, 0, &page), -EIO);
	assert_false(view.store_failed);
	rig->store->aborted = true;
	assert_int_equal(afs_view_page(&view, NULL, 0, &page), -EIO);
	assert_true(view.store_failed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_ROW(savings[0].name, test_work_is_saved_whichever_page_is_damaged, &savings[0]),
		RIG_ROW(savings[1].name, test_work_is_saved_whichever_page_is_damaged, &savings[1]),
		RIG_TEST(test_an_overwrite_waits_for_the_page_of_the_old_bytes),
		RIG_TEST(test_a_failure_of_the_store_after_damage_is_not_taken_for_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
