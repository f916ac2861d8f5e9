noinst_LIBRARIES += libprotocol.a
libprotocol_a_SOURCES = \
	src/protocol/ceiling.c src/protocol/ceiling.h \
	src/protocol/handlers.c src/protocol/tool.h
