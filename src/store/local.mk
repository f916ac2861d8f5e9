noinst_LIBRARIES += libstore.a
libstore_a_SOURCES = \
	src/store/aws_key_formats.c src/store/aws_key_sources.c src/store/aws_keys.h \
	src/store/aws_process.c src/store/aws_services.c \
	src/store/aws_profile.c src/store/aws_profile.h \
	src/store/backend.h \
	src/store/conditions.c src/store/conditions.h \
	src/store/credentials.c src/store/credentials.h \
	src/store/http.c src/store/http.h \
	src/store/latency.c src/store/latency.h \
	src/store/local.c src/store/local.h src/store/local_list.c src/store/local_path.c \
	src/store/optional.c \
	src/store/prices.c src/store/prices.h \
	src/store/retry.c src/store/retry.h \
	src/store/s3.c src/store/s3.h src/store/s3_fault.c src/store/s3_list.c src/store/s3_request.c \
	src/store/s3_address.c src/store/s3_address.h \
	src/store/s3_bucket.c src/store/s3_upload.c src/store/s3_write.c \
	src/store/s3_xml.c src/store/s3_xml.h \
	src/store/sigv4.c src/store/sigv4.h \
	src/store/store.c src/store/store.h \
	src/store/xml.c src/store/xml.h

STORE_TESTS = \
	tests/unit/test_store_contract \
	tests/unit/test_store_local \
	tests/unit/test_store_retry \
	tests/unit/test_store_settings \
	tests/unit/test_store_sigv4 \
	tests/unit/test_store_xml
TESTS += $(STORE_TESTS)
check_PROGRAMS += $(STORE_TESTS) tests/unit/store_call
EXTRA_DIST += tests/unit/store_support.h
export AGENTFS_SIGV4_VECTORS ?= $(abs_top_srcdir)/../shared/sigv4

tests_unit_store_call_LDADD = $(STORE_LINK)
tests_unit_test_store_contract_LDADD = $(STORE_LINK) $(CMOCKA_LIBS)
tests_unit_test_store_local_LDADD = $(STORE_LINK) $(CMOCKA_LIBS)
tests_unit_test_store_retry_LDADD = $(STORE_LINK) $(CMOCKA_LIBS)
tests_unit_test_store_settings_LDADD = $(STORE_LINK) $(CMOCKA_LIBS)
tests_unit_test_store_sigv4_LDADD = $(STORE_LINK) $(CMOCKA_LIBS)
tests_unit_test_store_xml_LDADD = $(STORE_LINK) $(CMOCKA_LIBS)
