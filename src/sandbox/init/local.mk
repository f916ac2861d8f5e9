# Static, so that it runs in any image. The sanitizers cannot be.
pkglibexec_PROGRAMS += agentfs-init
agentfs_init_SOURCES = $(WIRE_FILES) src/base/error.c src/base/link_text.c \
	src/sandbox/init/channel.c \
	src/sandbox/init/child.c \
	src/sandbox/init/command.c \
	src/sandbox/init/files.c src/sandbox/init/files.h \
	src/sandbox/init/guard.c \
	src/sandbox/init/init.h \
	src/sandbox/init/listing.c \
	src/sandbox/init/main.c \
	src/sandbox/init/place.c \
	src/sandbox/init/pod.c \
	src/sandbox/init/processes.c
agentfs_init_CFLAGS = $(AM_CFLAGS) -fno-sanitize=all
agentfs_init_LDFLAGS = -static
