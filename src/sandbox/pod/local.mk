noinst_LIBRARIES += libpod.a
libpod_a_SOURCES = \
	src/sandbox/pod/log_tail.c src/sandbox/pod/log_tail.h \
	src/sandbox/pod/network.c src/sandbox/pod/network.h \
	src/sandbox/pod/node.c \
	src/sandbox/pod/sidecar.c src/sandbox/pod/sidecar.h \
	src/sandbox/pod/volume.c src/sandbox/pod/volume.h
