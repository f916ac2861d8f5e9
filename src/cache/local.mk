noinst_LIBRARIES += libcache.a
libcache_a_SOURCES = \
	src/cache/blocks.c src/cache/blocks.h \
	src/cache/cache.c src/cache/cache.h \
	src/cache/connection.c src/cache/connection.h \
	src/cache/database.c src/cache/database.h \
	src/cache/directory.c src/cache/directory.h \
	src/cache/id.c src/cache/id.h \
	src/cache/index.c src/cache/index.h \
	src/cache/uses.c src/cache/uses.h \
	src/cache/writer.c src/cache/writer.h
