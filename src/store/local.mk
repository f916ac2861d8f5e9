noinst_LIBRARIES += libstore.a
libstore_a_SOURCES = \
	src/store/backend.h \
	src/store/local.c src/store/local.h src/store/local_list.c src/store/local_path.c \
	src/store/store.c src/store/store.h
