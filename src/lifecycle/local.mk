noinst_LIBRARIES += liblifecycle.a
liblifecycle_a_SOURCES = src/lifecycle/doctor.c src/lifecycle/doctor.h
liblifecycle_a_SOURCES += src/lifecycle/doctor_checks.h src/lifecycle/doctor_store.c
liblifecycle_a_SOURCES += src/lifecycle/fsck.c src/lifecycle/fsck.h
liblifecycle_a_SOURCES += src/lifecycle/fsck_objects.c src/lifecycle/fsck_objects.h
liblifecycle_a_SOURCES += src/lifecycle/fsck_tree.c src/lifecycle/fsck_tree.h
liblifecycle_a_SOURCES += src/lifecycle/purge.c src/lifecycle/purge.h
liblifecycle_a_SOURCES += src/lifecycle/retire.c src/lifecycle/retire.h src/lifecycle/retire_internal.h
liblifecycle_a_SOURCES += src/lifecycle/retire_delete.c src/lifecycle/retire_plain.c src/lifecycle/retire_tidy.c
liblifecycle_a_SOURCES += src/lifecycle/status.c src/lifecycle/status.h
liblifecycle_a_SOURCES += src/lifecycle/census.c src/lifecycle/census.h
liblifecycle_a_SOURCES += src/lifecycle/leftovers.c src/lifecycle/leftovers.h
liblifecycle_a_SOURCES += src/lifecycle/orphans.c src/lifecycle/orphans.h
liblifecycle_a_SOURCES += src/lifecycle/policy.c src/lifecycle/policy.h
liblifecycle_a_SOURCES += src/lifecycle/prefixes.c src/lifecycle/prefixes.h
liblifecycle_a_SOURCES += src/lifecycle/sweep.c src/lifecycle/sweep.h
liblifecycle_a_SOURCES += src/lifecycle/sweep_record.c src/lifecycle/sweep_record.h
liblifecycle_a_SOURCES += src/lifecycle/uploads.c src/lifecycle/uploads.h

check_PROGRAMS += tests/unit/test_fsck
TESTS += tests/unit/test_fsck
tests_unit_test_fsck_LDADD = liblifecycle.a $(WORKSPACE_TEST_LINK)

check_PROGRAMS += tests/unit/test_retire
TESTS += tests/unit/test_retire
tests_unit_test_retire_LDADD = liblifecycle.a libtransfer.a $(WORKSPACE_TEST_LINK)
