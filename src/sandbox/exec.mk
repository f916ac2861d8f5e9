# Commands in a sandbox: both ends of the wire, and the clients.
WITHOUT_GLIB = src/sandbox/copy_stream.c src/sandbox/copy_stream.h src/sandbox/wire.c src/sandbox/wire.h

noinst_LIBRARIES += libexec.a
libexec_a_SOURCES = $(WITHOUT_GLIB) \
	src/sandbox/exec_client.c src/sandbox/exec_client.h \
	src/sandbox/exec_command.c src/sandbox/exec_commit.c src/sandbox/exec_internal.h \
	src/sandbox/exec_history.c src/sandbox/exec_history.h \
	src/sandbox/exec_relay.c src/sandbox/exec_service.c src/sandbox/exec_service.h \
	src/sandbox/exec_tools.c src/sandbox/exec_tools.h \
	src/sandbox/link.c src/sandbox/link.h
EXEC_LINK = libexec.a $(INSIDE_LINK) $(EVENT_LIBS)

# Static, so that it runs in any image. The sanitizers cannot be.
pkglibexec_PROGRAMS += agentfs-init
agentfs_init_SOURCES = $(WITHOUT_GLIB) src/base/error.c \
	src/sandbox/init/channel.c src/sandbox/init/command.c src/sandbox/init/guard.c src/sandbox/init/init.h \
	src/sandbox/init/child.c src/sandbox/init/main.c src/sandbox/init/processes.c
agentfs_init_SOURCES += src/sandbox/init/files.c src/sandbox/init/files.h src/sandbox/init/listing.c
agentfs_init_SOURCES += src/sandbox/init/place.c src/sandbox/init/pod.c
agentfs_init_CFLAGS = $(AM_CFLAGS) -fno-sanitize=all
agentfs_init_LDFLAGS = -static
