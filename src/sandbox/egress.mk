noinst_LIBRARIES += libegress.a
libegress_a_SOURCES = \
	src/sandbox/address.c src/sandbox/address.h \
	src/sandbox/http_message.c src/sandbox/http_message.h \
	src/sandbox/lookup.c src/sandbox/lookup.h \
	src/sandbox/network.c src/sandbox/network.h \
	src/sandbox/presets.c src/sandbox/presets.h \
	src/sandbox/proxy.c src/sandbox/proxy.h \
	src/sandbox/proxy_dial.c src/sandbox/proxy_internal.h src/sandbox/proxy_relay.c \
	src/sandbox/rules.c src/sandbox/rules.h \
	src/sandbox/target.c src/sandbox/target.h \
	src/sandbox/tls_hello.c src/sandbox/tls_hello.h
EGRESS_LINK = libegress.a libfs.a $(BASE_LINK) $(JANSSON_LIBS) $(EVENT_LIBS)

check_PROGRAMS += tests/unit/test_network_rules
TESTS += tests/unit/test_network_rules
tests_unit_test_network_rules_LDADD = $(EGRESS_LINK) $(CMOCKA_LIBS)
