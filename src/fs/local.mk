noinst_LIBRARIES += libfs.a
libfs_a_SOURCES = \
	src/fs/daemon.c src/fs/daemon.h \
	src/fs/daemon_commands.c \
	src/fs/daemon_internal.h \
	src/fs/escort.c src/fs/escort.h \
	src/fs/handshake.c src/fs/handshake.h \
	src/fs/libfuse.h \
	src/fs/loop.c src/fs/loop.h \
	src/fs/mapped_pages.c src/fs/mapped_pages.h \
	src/fs/mount_point.c src/fs/mount_point.h \
	src/fs/opcodes.c src/fs/opcodes.h \
	src/fs/procfs.c src/fs/procfs.h \
	src/fs/request.c src/fs/request.h \
	src/fs/spin.c src/fs/spin.h \
	src/fs/session/command_commit.c src/fs/session/command_commit.h \
	src/fs/session/commands.c \
	src/fs/session/daemon.c src/fs/session/daemon.h \
	src/fs/session/fs.h \
	src/fs/session/op.c src/fs/session/op.h \
	src/fs/session/ops_attributes.c \
	src/fs/session/ops_data.c \
	src/fs/session/ops_names.c \
	src/fs/shared/attributes.c \
	src/fs/shared/daemon.c \
	src/fs/shared/directories.c \
	src/fs/shared/files.c \
	src/fs/shared/flock.c \
	src/fs/shared/fs.h \
	src/fs/shared/names.c \
	src/fs/shared/nodes.c \
	src/fs/shared/reads.c

FS_TESTS = \
	tests/unit/test_escort \
	tests/unit/test_spin
check_PROGRAMS += $(FS_TESTS)
TESTS += $(FS_TESTS)
FS_TEST_LINK = libfs.a $(BASE_LINK) $(JANSSON_LIBS) $(CMOCKA_LIBS)
tests_unit_test_escort_LDADD = $(FS_TEST_LINK)
tests_unit_test_spin_LDADD = $(FS_TEST_LINK)
