/* A host and a port, parsed once into the one spelling that is matched, resolved and logged. */
#pragma once

#include "base/bytes.h"
#include "sandbox/egress/address.h"

#define AFS_HOST_LENGTH_MAX 253
#define AFS_PORT_HTTP 80
#define AFS_PORT_HTTPS 443

struct afs_target {
	char host[AFS_HOST_LENGTH_MAX + 1]; /* in lower case, with no final dot; IPv6 is in brackets */
	struct afs_address literal;         /* if host is an address */
	uint16_t port;                      /* 0 if none was given */
};

/* HOST or HOST:PORT. Refuses whatever another parser might read as another host. */
bool afs_target_parse(struct afs_bytes text, struct afs_target *ret);
