noinst_LIBRARIES += libshared.a
libshared_a_SOURCES = \
	src/shared/catalog.c src/shared/catalog.h \
	src/shared/contents.c src/shared/contents.h \
	src/shared/copies.c src/shared/copies.h \
	src/shared/draft_content.c \
	src/shared/draft_file.c src/shared/draft_file.h \
	src/shared/draft_names.c \
	src/shared/drafts.c src/shared/drafts.h \
	src/shared/drafts_internal.h \
	src/shared/key_order.c src/shared/key_order.h \
	src/shared/lister.c src/shared/lister.h \
	src/shared/listings.c src/shared/listings.h \
	src/shared/lock_record.c src/shared/lock_record.h \
	src/shared/locks.c src/shared/locks.h \
	src/shared/locks_internal.h \
	src/shared/object.c src/shared/object.h \
	src/shared/upload.c src/shared/upload.h

check_PROGRAMS += tests/unit/test_shared_reading
TESTS += tests/unit/test_shared_reading
tests_unit_test_shared_reading_LDADD = $(SHARED_LINK) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_shared_locks
TESTS += tests/unit/test_shared_locks
tests_unit_test_shared_locks_LDADD = $(SHARED_LINK) $(CMOCKA_LIBS)
