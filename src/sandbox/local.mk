noinst_LIBRARIES += libsandbox.a
libsandbox_a_SOURCES = \
	src/sandbox/cgroup.c src/sandbox/cgroup.h \
	src/sandbox/cgroup_internal.h \
	src/sandbox/cgroup_place.c \
	src/sandbox/child_mount.c src/sandbox/child_mount.h \
	src/sandbox/clone.c \
	src/sandbox/doctor_host.c src/sandbox/doctor_host.h \
	src/sandbox/oci.c src/sandbox/oci.h \
	src/sandbox/prepare.c src/sandbox/prepare.h \
	src/sandbox/registry.c src/sandbox/registry.h \
	src/sandbox/runtime.c src/sandbox/runtime.h \
	src/sandbox/sandboxes.c src/sandbox/sandboxes.h \
	src/sandbox/share.c src/sandbox/share.h \
	src/sandbox/signals.c src/sandbox/signals.h \
	src/sandbox/spec.c src/sandbox/spec.h \
	src/sandbox/stage.c src/sandbox/stage.h \
	src/sandbox/supervisor.c src/sandbox/supervisor.h \
	src/sandbox/supervisor_control.c \
	src/sandbox/supervisor_internal.h \
	src/sandbox/warden.c
