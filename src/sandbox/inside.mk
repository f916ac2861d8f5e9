# What a sandbox sees, and what is recorded about it. Only image*.c needs libarchive.
noinst_LIBRARIES += libinside.a
libinside_a_SOURCES = \
	src/sandbox/audit.c src/sandbox/audit.h \
	src/sandbox/capture.c src/sandbox/capture.h \
	src/sandbox/command_log.c src/sandbox/command_log.h \
	src/sandbox/image.c src/sandbox/image.h \
	src/sandbox/image_layer.c src/sandbox/image_layer.h \
	src/sandbox/redact.c src/sandbox/redact.h \
	src/sandbox/root.c src/sandbox/root.h \
	src/sandbox/scratch.c src/sandbox/scratch.h \
	src/sandbox/seccomp.c src/sandbox/seccomp.h
INSIDE_LINK = libinside.a libfs.a $(BASE_LINK) $(JANSSON_LIBS)

INSIDE_TESTS = tests/unit/test_audit tests/unit/test_capture tests/unit/test_command_log
check_PROGRAMS += $(INSIDE_TESTS)
TESTS += $(INSIDE_TESTS)
tests_unit_test_audit_LDADD = $(INSIDE_LINK) $(CMOCKA_LIBS)
tests_unit_test_capture_LDADD = $(INSIDE_LINK) $(CMOCKA_LIBS)
tests_unit_test_command_log_LDADD = $(INSIDE_LINK) $(CMOCKA_LIBS)
