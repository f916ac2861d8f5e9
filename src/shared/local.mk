noinst_LIBRARIES += libshared.a
libshared_a_SOURCES =
libshared_a_SOURCES += src/shared/listings.h
libshared_a_SOURCES += src/shared/contents.h
