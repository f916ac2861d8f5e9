# Only image*.c needs libarchive.
noinst_LIBRARIES += libroot.a
libroot_a_SOURCES = \
	src/sandbox/root/image.c src/sandbox/root/image.h \
	src/sandbox/root/image_layer.c src/sandbox/root/image_layer.h \
	src/sandbox/root/root.c src/sandbox/root/root.h \
	src/sandbox/root/scratch.c src/sandbox/root/scratch.h \
	src/sandbox/root/seccomp.c src/sandbox/root/seccomp.h
