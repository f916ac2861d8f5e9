noinst_LIBRARIES += libegress.a
libegress_a_SOURCES = \
	src/sandbox/egress/address.c src/sandbox/egress/address.h \
	src/sandbox/egress/http_message.c src/sandbox/egress/http_message.h \
	src/sandbox/egress/lookup.c src/sandbox/egress/lookup.h \
	src/sandbox/egress/network.c src/sandbox/egress/network.h \
	src/sandbox/egress/presets.c src/sandbox/egress/presets.h \
	src/sandbox/egress/proxy.c src/sandbox/egress/proxy.h \
	src/sandbox/egress/proxy_dial.c \
	src/sandbox/egress/proxy_internal.h \
	src/sandbox/egress/proxy_relay.c \
	src/sandbox/egress/rules.c src/sandbox/egress/rules.h \
	src/sandbox/egress/target.c src/sandbox/egress/target.h \
	src/sandbox/egress/tls_hello.c src/sandbox/egress/tls_hello.h

check_PROGRAMS += tests/unit/test_network_rules
TESTS += tests/unit/test_network_rules
tests_unit_test_network_rules_LDADD = $(EGRESS_LINK) $(CMOCKA_LIBS)
