noinst_LIBRARIES += libtransfer.a
libtransfer_a_SOURCES = \
	src/transfer/base_rules.c src/transfer/base_rules.h \
	src/transfer/candidates.c src/transfer/candidates.h \
	src/transfer/changes.c src/transfer/changes.h \
	src/transfer/checkout.c src/transfer/checkout.h \
	src/transfer/export.c src/transfer/export.h \
	src/transfer/export_archive.c \
	src/transfer/export_directory.c \
	src/transfer/export_objects.c \
	src/transfer/export_reading.c \
	src/transfer/git_config.c src/transfer/git_config.h \
	src/transfer/ignore.c src/transfer/ignore.h \
	src/transfer/ingest.c src/transfer/ingest.h \
	src/transfer/item_stream.c src/transfer/item_stream.h \
	src/transfer/libgit.c src/transfer/libgit.h \
	src/transfer/names.c src/transfer/names.h \
	src/transfer/objects.c src/transfer/objects.h \
	src/transfer/patch.c src/transfer/patch.h \
	src/transfer/plain.c src/transfer/plain.h \
	src/transfer/plain_content.c \
	src/transfer/plain_inputs.c \
	src/transfer/plain_internal.h \
	src/transfer/plain_output.c \
	src/transfer/plain_record.c src/transfer/plain_record.h \
	src/transfer/risks.c src/transfer/risks.h \
	src/transfer/source.c src/transfer/source.h \
	src/transfer/source_archive.c \
	src/transfer/source_directory.c \
	src/transfer/source_internal.h \
	src/transfer/source_objects.c \
	src/transfer/trail.c src/transfer/trail.h \
	src/transfer/walk.c src/transfer/walk.h

check_PROGRAMS += tests/unit/test_plain
TESTS += tests/unit/test_plain
tests_unit_test_plain_LDADD = libtransfer.a $(WORKSPACE_TEST_LINK)
