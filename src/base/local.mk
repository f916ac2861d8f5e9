noinst_LIBRARIES += libbase.a
libbase_a_SOURCES = \
	src/base/bytes.h \
	src/base/cleanup.h \
	src/base/error.c src/base/error.h \
	src/base/io.c src/base/io.h \
	src/base/log.c src/base/log.h \
	src/base/system.c src/base/system.h
