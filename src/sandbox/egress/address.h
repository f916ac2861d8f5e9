/* IP addresses, and which of them a sandbox may reach. */
#pragma once

#include <glib.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

struct afs_address {
	uint8_t size;      /* 4 or 16; 0 for no address */
	uint8_t bytes[16]; /* zero past size */
};

struct afs_address_range {
	struct afs_address first;
	unsigned prefix_bits;
};

enum afs_address_class {
	AFS_ADDRESS_PUBLIC,
	AFS_ADDRESS_PRIVATE,   /* a rule for an internal mirror can open it */
	AFS_ADDRESS_FORBIDDEN, /* link-local, metadata, multicast, IPv4 inside IPv6: nothing can */
};

/* Four plain decimal numbers, or IPv6 with no brackets and no zone. */
bool afs_address_parse(const char *text, struct afs_address *ret);
/* Returns text. */
const char *afs_address_format(const struct afs_address *address, char text[INET6_ADDRSTRLEN]);
/* ADDRESS or ADDRESS/BITS, with no bit set past the prefix. */
bool afs_address_range_parse(const char *text, struct afs_address_range *ret);
bool afs_address_in_range(const struct afs_address *address, const struct afs_address_range *range);
enum afs_address_class afs_address_classify(const struct afs_address *address);

/* False for another family. */
bool afs_address_from_socket(const struct sockaddr *socket_address, struct afs_address *ret);
socklen_t afs_address_to_socket(const struct afs_address *address, uint16_t port,
				struct sockaddr_storage *ret);
/* A new array of struct afs_address_range, one for each address that this host has now. NULL sets errno. */
GArray *afs_own_addresses(void);

/* Digits alone, with no leading zero. */
bool afs_decimal_parse(const char *text, unsigned min, unsigned max, unsigned *ret);
