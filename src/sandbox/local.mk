noinst_LIBRARIES += libsandbox.a
libsandbox_a_SOURCES = src/sandbox/spec.c src/sandbox/spec.h
