/* The server name that a TLS client asks for. */
#pragma once

#include "sandbox/egress/target.h"

#define AFS_TLS_HELLO_BYTES_MAX (32 * AFS_KIB)

enum afs_tls_hello {
	AFS_HELLO_INCOMPLETE,
	AFS_HELLO_NOT_TLS,
	AFS_HELLO_MALFORMED,
	AFS_HELLO_READ,
};

/* input is a stream's first bytes, in which the hello may span records. If it names no server, ret's host
 * is empty. */
enum afs_tls_hello afs_tls_hello_parse(struct afs_bytes input, struct afs_target *ret);
