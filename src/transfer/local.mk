noinst_LIBRARIES += libtransfer.a
libtransfer_a_SOURCES =
libtransfer_a_SOURCES += src/transfer/content_type.c src/transfer/content_type.h
libtransfer_a_SOURCES += src/transfer/walk.c src/transfer/walk.h
libtransfer_a_SOURCES += src/transfer/ingest.c src/transfer/ingest.h
libtransfer_a_SOURCES += src/transfer/objects.c src/transfer/objects.h
libtransfer_a_SOURCES += src/transfer/export.c src/transfer/export.h src/transfer/export_archive.c
libtransfer_a_SOURCES += src/transfer/export_directory.c src/transfer/export_objects.c
