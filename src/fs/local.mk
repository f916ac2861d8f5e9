noinst_LIBRARIES += libfs.a
libfs_a_SOURCES = \
	src/fs/command_commit.c src/fs/command_commit.h \
	src/fs/comparison.c src/fs/comparison.h \
	src/fs/session_log.c src/fs/session_log.h \
	src/fs/daemon.c src/fs/daemon.h src/fs/daemon_commands.c src/fs/daemon_internal.h \
	src/fs/edits.c src/fs/edits.h \
	src/fs/escort.c src/fs/escort.h \
	src/fs/handshake.c src/fs/handshake.h \
	src/fs/host.c src/fs/host.h \
	src/fs/idmap.c src/fs/idmap.h \
	src/fs/import.c src/fs/import.h src/fs/import_edit.c \
	src/fs/libfuse.h \
	src/fs/loop.c src/fs/loop.h \
	src/fs/mapped_pages.c src/fs/mapped_pages.h \
	src/fs/mount_point.c src/fs/mount_point.h \
	src/fs/mount_table.c src/fs/mount_table.h \
	src/fs/op.c src/fs/op.h src/fs/session_ops.h \
	src/fs/ops_attributes.c src/fs/ops_data.c src/fs/ops_names.c \
	src/fs/opcodes.c src/fs/opcodes.h \
	src/fs/procfs.c src/fs/procfs.h \
	src/fs/session_commands.c src/fs/session_daemon.c \
	src/fs/shared_daemon.c src/fs/shared_files.c src/fs/shared_flock.c src/fs/shared_fs.h \
	src/fs/shared_directories.c src/fs/shared_names.c src/fs/shared_nodes.c \
	src/fs/shared_attributes.c src/fs/shared_reads.c \
	src/fs/spin.c src/fs/spin.h

FS_TESTS = \
	tests/unit/test_idmap \
	tests/unit/test_mount_table \
	tests/unit/test_escort \
	tests/unit/test_spin
check_PROGRAMS += $(FS_TESTS)
TESTS += $(FS_TESTS)
FS_TEST_LINK = libfs.a $(BASE_LINK) $(JANSSON_LIBS) $(CMOCKA_LIBS)
tests_unit_test_idmap_LDADD = $(FS_TEST_LINK)
tests_unit_test_mount_table_LDADD = $(FS_TEST_LINK)
tests_unit_test_escort_LDADD = $(FS_TEST_LINK)
tests_unit_test_spin_LDADD = $(FS_TEST_LINK)
