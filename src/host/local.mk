noinst_LIBRARIES += libhost.a
libhost_a_SOURCES = \
	src/host/comparison.c src/host/comparison.h \
	src/host/edits.c src/host/edits.h \
	src/host/host.c src/host/host.h \
	src/host/import.c src/host/import.h \
	src/host/import_edit.c \
	src/host/session_log.c src/host/session_log.h
