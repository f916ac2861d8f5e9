FUZZ_TARGETS = tests/fuzz/fuzz.c tests/fuzz/fuzz.h
FUZZ_TARGETS += tests/fuzz/egress.c
FUZZ_TARGETS += tests/fuzz/exec.c
FUZZ_TARGETS += tests/fuzz/formats.c
FUZZ_TARGETS += tests/fuzz/items.c
FUZZ_TARGETS += tests/fuzz/output.c
FUZZ_TARGETS += tests/fuzz/requests.c
FUZZ_TARGETS += tests/fuzz/sessions.c
FUZZ_TARGETS += tests/fuzz/settings.c
FUZZ_TARGETS += tests/fuzz/shared.c
FUZZ_TARGETS += tests/fuzz/store.c
FUZZ_LINK = $(agentfs_main_LDADD)

check_PROGRAMS += tests/fuzz/replay
TESTS += tests/fuzz/replay
tests_fuzz_replay_SOURCES = tests/fuzz/replay.c $(FUZZ_TARGETS)
tests_fuzz_replay_LDADD = $(FUZZ_LINK)

EXTRA_PROGRAMS = tests/fuzz/libfuzzer
tests_fuzz_libfuzzer_SOURCES = tests/fuzz/libfuzzer.c $(FUZZ_TARGETS)
tests_fuzz_libfuzzer_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer
tests_fuzz_libfuzzer_LDADD = $(FUZZ_LINK)

EXTRA_DIST += tests/fuzz/corpus tests/fuzz/run

FUZZ_SECONDS = 20
.PHONY: fuzz
fuzz:
	$(abs_top_srcdir)/tests/fuzz/run fuzz $(FUZZ_SECONDS) $(FUZZ)
