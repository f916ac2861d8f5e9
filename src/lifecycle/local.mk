noinst_LIBRARIES += liblifecycle.a
liblifecycle_a_SOURCES = src/lifecycle/doctor.c src/lifecycle/doctor.h
liblifecycle_a_SOURCES += src/lifecycle/doctor_checks.h src/lifecycle/doctor_store.c
liblifecycle_a_SOURCES += src/lifecycle/fsck.c src/lifecycle/fsck.h
liblifecycle_a_SOURCES += src/lifecycle/fsck_objects.c src/lifecycle/fsck_objects.h
liblifecycle_a_SOURCES += src/lifecycle/fsck_tree.c src/lifecycle/fsck_tree.h
liblifecycle_a_SOURCES += src/lifecycle/retire.c src/lifecycle/retire.h src/lifecycle/retire_internal.h
liblifecycle_a_SOURCES += src/lifecycle/retire_delete.c src/lifecycle/retire_plain.c src/lifecycle/retire_tidy.c
liblifecycle_a_SOURCES += src/lifecycle/status.c src/lifecycle/status.h

check_PROGRAMS += tests/unit/test_fsck
TESTS += tests/unit/test_fsck
tests_unit_test_fsck_LDADD = liblifecycle.a $(WORKSPACE_TEST_LINK)
