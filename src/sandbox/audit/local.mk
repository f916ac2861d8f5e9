noinst_LIBRARIES += libaudit.a
libaudit_a_SOURCES = \
	src/sandbox/audit/audit.c src/sandbox/audit/audit.h \
	src/sandbox/audit/capture.c src/sandbox/audit/capture.h \
	src/sandbox/audit/command_log.c src/sandbox/audit/command_log.h \
	src/sandbox/audit/redact.c src/sandbox/audit/redact.h

AUDIT_TESTS = tests/unit/test_audit tests/unit/test_capture tests/unit/test_command_log
check_PROGRAMS += $(AUDIT_TESTS)
TESTS += $(AUDIT_TESTS)
tests_unit_test_audit_LDADD = $(AUDIT_LINK) $(CMOCKA_LIBS)
tests_unit_test_capture_LDADD = $(AUDIT_LINK) $(CMOCKA_LIBS)
tests_unit_test_command_log_LDADD = $(AUDIT_LINK) $(CMOCKA_LIBS)
