AC_PREREQ([2.69])
AC_INIT([agentfs], [0.1.0])
AC_CONFIG_SRCDIR([src/base/error.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects no-dist-gzip dist-xz tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB

PKG_CHECK_MODULES([GLIB], [glib-2.0 >= 2.70])
PKG_CHECK_MODULES([FUSE], [fuse3 >= 3.14])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.87])
PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 3])
PKG_CHECK_MODULES([DEFLATE], [libdeflate])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1])
PKG_CHECK_MODULES([EVENT_HTTP], [libevent_extra >= 2.1])
PKG_CHECK_MODULES([EXPAT], [expat])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([SQLITE], [sqlite3])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
AC_CHECK_LIB([xxhash], [XXH3_64bits_withSeed_dispatch],
	[AC_CHECK_HEADER([xxh_x86dispatch.h], [AC_DEFINE([HAVE_XXH_DISPATCH], [1], [xxHash can use AVX])])])
PKG_CHECK_MODULES([ZSTD], [libzstd])
PKG_CHECK_MODULES([ARCHIVE], [libarchive >= 3.6])
PKG_CHECK_MODULES([GIT2], [libgit2 >= 1.5])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [],
	[AC_MSG_WARN([cmocka is missing, so make check will not build])])

AC_ARG_ENABLE([werror], AS_HELP_STRING([--enable-werror], [treat warnings as errors]))
AS_IF([test "$enable_werror" = yes], [WERROR_FLAGS=-Werror])
AC_SUBST([WERROR_FLAGS])

AC_ARG_ENABLE([sanitizers], AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan]))
AS_IF([test "$enable_sanitizers" = yes],
	[SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_FLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
