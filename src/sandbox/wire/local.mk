# Without GLib, since init has these too.
WIRE_FILES = \
	src/sandbox/wire/copy_stream.c src/sandbox/wire/copy_stream.h \
	src/sandbox/wire/pod_files.h \
	src/sandbox/wire/wire.c src/sandbox/wire/wire.h
