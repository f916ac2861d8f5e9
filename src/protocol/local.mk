noinst_LIBRARIES += libprotocol.a
libprotocol_a_SOURCES = \
	src/protocol/ceiling.c src/protocol/ceiling.h \
	src/protocol/command_tools.c \
	src/protocol/diff_tool.c \
	src/protocol/dispatch.c src/protocol/dispatch.h \
	src/protocol/file_tools.c \
	src/protocol/handlers.c src/protocol/handlers.h \
	src/protocol/history_tools.c \
	src/protocol/mcp.c \
	src/protocol/message.c src/protocol/message.h \
	src/protocol/patch_windows.c src/protocol/patch_windows.h \
	src/protocol/pin.c src/protocol/pin.h \
	src/protocol/results.c src/protocol/results.h \
	src/protocol/sandbox_tools.c \
	src/protocol/schema.c src/protocol/schema.h \
	src/protocol/serve.c \
	src/protocol/server.c src/protocol/server.h \
	src/protocol/tool.h \
	src/protocol/versions.c src/protocol/versions.h \
	src/protocol/wording.c src/protocol/wording.h

dist_pkgdata_DATA = agent-protocol.json
nodist_libprotocol_a_SOURCES = src/protocol/embedded.c
MOSTLYCLEANFILES = src/protocol/embedded.c
src/protocol/embedded.c: $(top_srcdir)/agent-protocol.json
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { echo 'const unsigned char afs_agent_protocol[] = {' && \
		od -An -v -tu1 $(top_srcdir)/agent-protocol.json | sed 's/[0-9][0-9]*/&,/g' && echo '0 };'; } >$@.new && \
		mv $@.new $@
