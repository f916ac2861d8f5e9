noinst_LIBRARIES += libcache.a
libcache_a_SOURCES = \
	src/cache/blocks.c src/cache/blocks.h \
	src/cache/cache.c src/cache/cache.h \
	src/cache/connection.c src/cache/connection.h \
	src/cache/database.c src/cache/database.h \
	src/cache/directory.c src/cache/directory.h \
	src/cache/fetcher.c src/cache/fetcher.h \
	src/cache/id.c src/cache/id.h \
	src/cache/index.c src/cache/index.h \
	src/cache/uses.c src/cache/uses.h \
	src/cache/writer.c src/cache/writer.h

cache_tests = tests/unit/test_cache tests/unit/test_cache_damage tests/unit/test_cache_disk \
	tests/unit/test_cache_sharing
check_PROGRAMS += $(cache_tests)
TESTS += $(cache_tests)

check_LIBRARIES += libcachetest.a
libcachetest_a_SOURCES = tests/unit/test_cache_support.c tests/unit/test_cache_support.h
CACHE_TEST_LINK = libcachetest.a $(CACHE_LINK) $(CMOCKA_LIBS)
tests_unit_test_cache_LDADD = $(CACHE_TEST_LINK)
tests_unit_test_cache_damage_LDADD = $(CACHE_TEST_LINK)
tests_unit_test_cache_disk_LDADD = $(CACHE_TEST_LINK)
tests_unit_test_cache_sharing_LDADD = $(CACHE_TEST_LINK)
