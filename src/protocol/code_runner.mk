libprotocol_a_SOURCES += \
	src/protocol/code_objects.c src/protocol/code_objects.h \
	src/protocol/code_runner.c \
	src/protocol/output_guard.c src/protocol/output_guard.h \
	src/protocol/uri.c src/protocol/uri.h

# The guard's source, as the bytes of a C array.
EXTRA_DIST += src/protocol/code_guard.py
MOSTLYCLEANFILES += src/protocol/code_guard.inc
src/protocol/code_runner.$(OBJEXT) tidy-flags: src/protocol/code_guard.inc
src/protocol/code_guard.inc: src/protocol/code_guard.py
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -td1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

check_PROGRAMS += tests/unit/test_code_runner
TESTS += tests/unit/test_code_runner
tests_unit_test_code_runner_LDADD = libprotocol.a libaudit.a $(EGRESS_LINK) $(CMOCKA_LIBS)
