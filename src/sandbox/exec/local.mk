noinst_LIBRARIES += libexec.a
libexec_a_SOURCES = $(WIRE_FILES) \
	src/sandbox/exec/client.c src/sandbox/exec/client.h \
	src/sandbox/exec/command.c src/sandbox/exec/command.h \
	src/sandbox/exec/commit.c \
	src/sandbox/exec/history.c src/sandbox/exec/history.h \
	src/sandbox/exec/internal.h \
	src/sandbox/exec/launch.c \
	src/sandbox/exec/link.c src/sandbox/exec/link.h \
	src/sandbox/exec/relay.c \
	src/sandbox/exec/service.c src/sandbox/exec/service.h \
	src/sandbox/exec/tools.c src/sandbox/exec/tools.h
