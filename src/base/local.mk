noinst_LIBRARIES += libbase.a
libbase_a_SOURCES = \
	src/base/bytes.h \
	src/base/call.c src/base/call.h \
	src/base/cleanup.h \
	src/base/conflict_name.c src/base/conflict_name.h \
	src/base/content_type.c src/base/content_type.h \
	src/base/error.c src/base/error.h \
	src/base/git_name.c src/base/git_name.h \
	src/base/hash.h \
	src/base/home.h \
	src/base/idmap.c src/base/idmap.h \
	src/base/io.c src/base/io.h \
	src/base/json.c src/base/json.h \
	src/base/link_text.c src/base/link_text.h \
	src/base/log.c src/base/log.h \
	src/base/mount_table.c src/base/mount_table.h \
	src/base/order.h \
	src/base/parallel.c src/base/parallel.h \
	src/base/program.c src/base/program.h \
	src/base/settings.c src/base/settings.h src/base/settings_file.c src/base/settings_internal.h \
	src/base/settings_mount.c \
	src/base/system.c src/base/system.h \
	src/base/units.c src/base/units.h

BASE_TESTS = tests/unit/test_idmap tests/unit/test_mount_table tests/unit/test_settings tests/unit/test_units
check_PROGRAMS += $(BASE_TESTS)
TESTS += $(BASE_TESTS)
tests_unit_test_settings_LDADD = $(BASE_LINK) $(CMOCKA_LIBS)
tests_unit_test_units_LDADD = $(BASE_LINK) $(CMOCKA_LIBS)
tests_unit_test_idmap_LDADD = $(BASE_LINK) $(CMOCKA_LIBS)
tests_unit_test_mount_table_LDADD = $(BASE_LINK) $(CMOCKA_LIBS)
