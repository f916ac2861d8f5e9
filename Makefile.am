AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src \
	$(GLIB_CFLAGS) $(FUSE_CFLAGS) $(CURL_CFLAGS) $(CRYPTO_CFLAGS) $(DEFLATE_CFLAGS) $(EXPAT_CFLAGS) \
	$(ARCHIVE_CFLAGS) $(GIT2_CFLAGS) $(JANSSON_CFLAGS) $(SQLITE_CFLAGS) $(XXHASH_CFLAGS) $(ZSTD_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes $(WERROR_FLAGS) $(SANITIZER_FLAGS)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr

# Each layer's link line names the layers below it, and nothing above.
BASE_LINK = libbase.a $(GLIB_LIBS)
CONTROL_LINK = libcontrol.a $(BASE_LINK) $(JANSSON_LIBS)
STORE_LINK = libstore.a $(BASE_LINK) $(CURL_LIBS) $(CRYPTO_LIBS) $(DEFLATE_LIBS) $(EXPAT_LIBS) $(JANSSON_LIBS)
CACHE_LINK = libcache.a $(STORE_LINK) $(SQLITE_LIBS) $(XXHASH_LIBS)
WORKSPACE_LINK = libworkspace.a $(CACHE_LINK) $(ZSTD_LIBS)
TRANSFER_LINK = libtransfer.a $(WORKSPACE_LINK)
SHARED_LINK = libshared.a $(WORKSPACE_LINK)
FS_LINK = libfs.a libhost.a libcontrol.a libshared.a $(TRANSFER_LINK) $(FUSE_LIBS)
LIFECYCLE_LINK = liblifecycle.a $(FS_LINK)
# These leave out the store's libraries, which the front and the supervisor must not load.
AUDIT_LINK = libaudit.a $(BASE_LINK) $(JANSSON_LIBS)
EGRESS_LINK = libegress.a $(BASE_LINK) $(JANSSON_LIBS) $(EVENT_LIBS)
EXEC_LINK = libexec.a libcontrol.a $(AUDIT_LINK) $(EVENT_LIBS)
SANDBOX_LINK = libsandbox.a libroot.a libegress.a libworkspace.a $(EXEC_LINK)

pkglibexec_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
check_LIBRARIES =
TESTS =
EXTRA_DIST = LICENSE python

include src/base/local.mk
include src/control/local.mk
include src/store/local.mk
include src/cache/local.mk
include src/workspace/local.mk
include src/transfer/local.mk
include src/shared/local.mk
include src/host/local.mk
include src/fs/local.mk
include src/lifecycle/local.mk
include src/sandbox/wire/local.mk
include src/sandbox/init/local.mk
include src/sandbox/audit/local.mk
include src/sandbox/root/local.mk
include src/sandbox/egress/local.mk
include src/sandbox/exec/local.mk
include src/sandbox/local.mk
include src/sandbox/pod/local.mk
include src/metrics/local.mk
include src/protocol/local.mk
include src/protocol/code_runner.mk
include tools/local.mk
include tests/local.mk
include tests/fuzz/local.mk
include tests/sim/local.mk
include bench/local.mk
include packaging/host.mk
include packaging/kubernetes.mk
