noinst_LIBRARIES += libcontrol.a
libcontrol_a_SOURCES = \
	src/control/client.c src/control/control.h src/control/server.c \
	src/control/wire.c src/control/wire.h

check_PROGRAMS += tests/unit/test_control
TESTS += tests/unit/test_control
tests_unit_test_control_LDADD = $(CONTROL_LINK) $(CMOCKA_LIBS)
