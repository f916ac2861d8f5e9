noinst_LIBRARIES += libshared.a
libshared_a_SOURCES =
libshared_a_SOURCES += src/shared/listings.c src/shared/listings.h
libshared_a_SOURCES += src/shared/catalog.c src/shared/catalog.h
libshared_a_SOURCES += src/shared/key_order.c src/shared/key_order.h
libshared_a_SOURCES += src/shared/lister.c src/shared/lister.h
libshared_a_SOURCES += src/shared/contents.c src/shared/contents.h
libshared_a_SOURCES += src/shared/copies.c src/shared/copies.h
