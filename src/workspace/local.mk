noinst_LIBRARIES += libworkspace.a
libworkspace_a_SOURCES = \
	src/workspace/budget.h \
	src/workspace/chain.c src/workspace/chain.h \
	src/workspace/change.c src/workspace/change.h \
	src/workspace/checkpoint.c src/workspace/checkpoint.h \
	src/workspace/codec.h \
	src/workspace/collect.c src/workspace/collect.h \
	src/workspace/commit.c src/workspace/commit.h \
	src/workspace/commits.h \
	src/workspace/compare.c src/workspace/compare.h \
	src/workspace/contention.h \
	src/workspace/cursor.c src/workspace/cursor.h \
	src/workspace/discard.c src/workspace/discard.h \
	src/workspace/dependents.c src/workspace/dependents.h \
	src/workspace/drain.c src/workspace/drain.h \
	src/workspace/entry.c src/workspace/entry.h \
	src/workspace/filemap.c src/workspace/filemap.h \
	src/workspace/files.h \
	src/workspace/fork.c src/workspace/fork.h \
	src/workspace/frame.c src/workspace/frame.h \
	src/workspace/generation.c src/workspace/generation.h \
	src/workspace/history.c src/workspace/history.h \
	src/workspace/holds.c src/workspace/holds.h \
	src/workspace/inode.c src/workspace/inode.h \
	src/workspace/internal.h \
	src/workspace/inventory.c src/workspace/inventory.h \
	src/workspace/keeper.c src/workspace/keeper.h \
	src/workspace/labels.c src/workspace/labels.h \
	src/workspace/layout.c src/workspace/layout.h \
	src/workspace/lease.c src/workspace/lease.h \
	src/workspace/links.c src/workspace/links.h \
	src/workspace/listing.c \
	src/workspace/log.c src/workspace/log.h \
	src/workspace/lru.c src/workspace/lru.h \
	src/workspace/marks.c src/workspace/marks.h \
	src/workspace/names.c \
	src/workspace/notes.c src/workspace/notes.h \
	src/workspace/pack.c src/workspace/pack.h \
	src/workspace/packer.c src/workspace/packer.h \
	src/workspace/page.c src/workspace/page.h \
	src/workspace/pin.c src/workspace/pin.h \
	src/workspace/prefetch.c src/workspace/prefetch.h \
	src/workspace/ranges.c src/workspace/ranges.h \
	src/workspace/reach.c src/workspace/reach.h \
	src/workspace/read.c \
	src/workspace/readahead.c src/workspace/readahead.h \
	src/workspace/reader.c src/workspace/reader.h \
	src/workspace/rename.c \
	src/workspace/repack.c src/workspace/repack.h \
	src/workspace/rescue.c src/workspace/rescue.h \
	src/workspace/rollback.c \
	src/workspace/salvage.c src/workspace/salvage.h \
	src/workspace/saver.c src/workspace/saver.h \
	src/workspace/schema.c src/workspace/schema.h \
	src/workspace/session_id.c src/workspace/session_id.h \
	src/workspace/sessions.c src/workspace/sessions.h \
	src/workspace/snapshot.c \
	src/workspace/staging.c src/workspace/staging.h \
	src/workspace/sync.c src/workspace/sync.h \
	src/workspace/table.c src/workspace/table.h \
	src/workspace/tidy.c src/workspace/tidy.h \
	src/workspace/tree.c src/workspace/tree.h \
	src/workspace/txn.c src/workspace/txn.h \
	src/workspace/view.c src/workspace/view.h \
	src/workspace/warmup.c src/workspace/warmup.h \
	src/workspace/workspace.c src/workspace/workspace.h \
	src/workspace/write.c \
	src/workspace/writer.c src/workspace/writer.h \
	src/workspace/xattrs.c

workspace_tests = tests/unit/test_workspace_compare tests/unit/test_workspace_damage \
	tests/unit/test_workspace_files tests/unit/test_workspace_model tests/unit/test_workspace_tree
check_PROGRAMS += $(workspace_tests)
TESTS += $(workspace_tests)

check_LIBRARIES += libworkspacetest.a
libworkspacetest_a_SOURCES = tests/unit/model.c tests/unit/model.h tests/unit/model_step.c \
	tests/unit/workspace_support.c tests/unit/workspace_support.h
WORKSPACE_TEST_LINK = libworkspacetest.a $(WORKSPACE_LINK) $(CMOCKA_LIBS)
tests_unit_test_workspace_compare_LDADD = $(WORKSPACE_TEST_LINK)
tests_unit_test_workspace_damage_LDADD = $(WORKSPACE_TEST_LINK)
tests_unit_test_workspace_files_LDADD = $(WORKSPACE_TEST_LINK)
tests_unit_test_workspace_model_LDADD = $(WORKSPACE_TEST_LINK)
tests_unit_test_workspace_tree_LDADD = $(WORKSPACE_TEST_LINK)
