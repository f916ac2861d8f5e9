noinst_LIBRARIES += libtransfer.a
libtransfer_a_SOURCES =
