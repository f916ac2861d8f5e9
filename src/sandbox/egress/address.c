#include "sandbox/egress/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>

#define IPV4_BYTES 4
#define IPV6_BYTES 16

/* The first that holds an address decides. IPv6 outside them all is forbidden. */
static const struct {
	const char *range;
	enum afs_address_class class;
} classes[] = {
	/* Clouds' metadata and platform services, outside the link-local ranges. */
	{ "100.100.100.200", AFS_ADDRESS_FORBIDDEN },
	{ "168.63.129.16", AFS_ADDRESS_FORBIDDEN },
	{ "fd00:c1::a9fe:a9fe", AFS_ADDRESS_FORBIDDEN },
	{ "fd00:ec2::/32", AFS_ADDRESS_FORBIDDEN },
	{ "fd20:ce::254", AFS_ADDRESS_FORBIDDEN },

	{ "0.0.0.0/8", AFS_ADDRESS_FORBIDDEN },
	{ "169.254.0.0/16", AFS_ADDRESS_FORBIDDEN },
	{ "192.0.0.0/24", AFS_ADDRESS_FORBIDDEN },
	{ "192.88.99.0/24", AFS_ADDRESS_FORBIDDEN }, /* 6to4 relays */
	{ "224.0.0.0/3", AFS_ADDRESS_FORBIDDEN },    /* multicast, reserved, broadcast */
	{ "2001::/23", AFS_ADDRESS_FORBIDDEN },      /* Teredo and other protocols */
	{ "2002::/16", AFS_ADDRESS_FORBIDDEN },      /* 6to4 */

	{ "10.0.0.0/8", AFS_ADDRESS_PRIVATE },
	{ "100.64.0.0/10", AFS_ADDRESS_PRIVATE },
	{ "127.0.0.0/8", AFS_ADDRESS_PRIVATE },
	{ "172.16.0.0/12", AFS_ADDRESS_PRIVATE },
	{ "192.168.0.0/16", AFS_ADDRESS_PRIVATE },
	{ "::1", AFS_ADDRESS_PRIVATE },
	{ "fc00::/7", AFS_ADDRESS_PRIVATE },
	/* Meant for benchmarks and documents, and in use on private networks. */
	{ "192.0.2.0/24", AFS_ADDRESS_PRIVATE },
	{ "198.18.0.0/15", AFS_ADDRESS_PRIVATE },
	{ "198.51.100.0/24", AFS_ADDRESS_PRIVATE },
	{ "203.0.113.0/24", AFS_ADDRESS_PRIVATE },
	{ "2001:db8::/32", AFS_ADDRESS_PRIVATE },
	{ "3fff::/20", AFS_ADDRESS_PRIVATE },

	{ "0.0.0.0/0", AFS_ADDRESS_PUBLIC },
	{ "2000::/3", AFS_ADDRESS_PUBLIC },
};

static int family_of(const struct afs_address *address)
{
	return address->size == IPV4_BYTES ? AF_INET : AF_INET6;
}

bool afs_decimal_parse(const char *text, unsigned min, unsigned max, unsigned *ret)
{
	guint64 number = 0;

	if ((text[0] == '0' && text[1]) || !g_ascii_string_to_unsigned(text, 10, min, max, &number, NULL))
		return false;
	*ret = (unsigned)number;
	return true;
}

bool afs_address_parse(const char *text, struct afs_address *ret)
{
	struct afs_address address = { .size = strchr(text, ':') ? IPV6_BYTES : IPV4_BYTES };

	if (inet_pton(family_of(&address), text, address.bytes) != 1)
		return false;
	*ret = address;
	return true;
}

const char *afs_address_format(const struct afs_address *address, char text[INET6_ADDRSTRLEN])
{
	inet_ntop(family_of(address), address->bytes, text, INET6_ADDRSTRLEN);
	return text;
}

bool afs_address_in_range(const struct afs_address *address, const struct afs_address_range *range)
{
	struct afs_address masked = *address;

	for (unsigned bit = range->prefix_bits; bit < masked.size * 8U; bit++)
		masked.bytes[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
	return memcmp(&masked, &range->first, sizeof(masked)) == 0;
}

bool afs_address_range_parse(const char *text, struct afs_address_range *ret)
{
	const char *slash = strchrnul(text, '/');
	g_autofree char *first = g_strndup(text, slash - text);
	struct afs_address_range range;

	if (!afs_address_parse(first, &range.first))
		return false;
	range.prefix_bits = range.first.size * 8U;
	if (*slash && !afs_decimal_parse(slash + 1, 0, range.prefix_bits, &range.prefix_bits))
		return false;
	if (!afs_address_in_range(&range.first, &range))
		return false;
	*ret = range;
	return true;
}

enum afs_address_class afs_address_classify(const struct afs_address *address)
{
	for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
		struct afs_address_range range;

		if (!afs_address_range_parse(classes[i].range, &range))
			g_assert_not_reached();
		if (afs_address_in_range(address, &range))
			return classes[i].class;
	}
	return AFS_ADDRESS_FORBIDDEN;
}

bool afs_address_from_socket(const struct sockaddr *socket_address, struct afs_address *ret)
{
	struct afs_address address = { .size = socket_address->sa_family == AF_INET ? IPV4_BYTES
										    : IPV6_BYTES };

	if (socket_address->sa_family == AF_INET)
		memcpy(address.bytes, &((const struct sockaddr_in *)socket_address)->sin_addr, IPV4_BYTES);
	else if (socket_address->sa_family == AF_INET6)
		memcpy(address.bytes, &((const struct sockaddr_in6 *)socket_address)->sin6_addr, IPV6_BYTES);
	else
		return false;
	*ret = address;
	return true;
}

socklen_t afs_address_to_socket(const struct afs_address *address, uint16_t port,
				struct sockaddr_storage *ret)
{
	struct sockaddr_in four = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct sockaddr_in6 six = { .sin6_family = AF_INET6, .sin6_port = htons(port) };

	if (address->size == IPV4_BYTES) {
		memcpy(&four.sin_addr, address->bytes, IPV4_BYTES);
		memcpy(ret, &four, sizeof(four));
		return sizeof(four);
	}
	memcpy(&six.sin6_addr, address->bytes, IPV6_BYTES);
	memcpy(ret, &six, sizeof(six));
	return sizeof(six);
}

GArray *afs_own_addresses(void)
{
	struct ifaddrs *list = NULL;

	if (getifaddrs(&list) < 0)
		return NULL;

	GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct afs_address_range));

	for (const struct ifaddrs *item = list; item; item = item->ifa_next) {
		struct afs_address_range range;

		if (item->ifa_addr && afs_address_from_socket(item->ifa_addr, &range.first)) {
			range.prefix_bits = range.first.size * 8U;
			g_array_append_val(ranges, range);
		}
	}
	freeifaddrs(list);
	return ranges;
}
