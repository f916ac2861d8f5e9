#include "sandbox/egress/target.h"

#define LABEL_LENGTH_MAX 63

/* The resolver takes 0x7f.1 and 2130706433 for addresses. */
static bool is_number(const char *label)
{
	if (g_str_has_prefix(label, "0x"))
		return !label[2 + strspn(label + 2, G_CSET_DIGITS "abcdef")];
	return !label[strspn(label, G_CSET_DIGITS)];
}

static bool is_name(const char *name)
{
	for (const char *label = name;;) {
		size_t length = strspn(label, G_CSET_a_2_z G_CSET_DIGITS "-_");

		if (length == 0 || length > LABEL_LENGTH_MAX)
			return false;
		if (label[length] != '.')
			return !label[length] && !is_number(label);
		label += length + 1;
	}
}

static bool parse_host(char *host, struct afs_target *target)
{
	size_t length = strlen(host);
	char text[INET6_ADDRSTRLEN];

	if (host[0] == '[' && host[length - 1] == ']') {
		host[length - 1] = '\0';
		if (!strchr(host, ':') || !afs_address_parse(host + 1, &target->literal))
			return false;
		g_snprintf(target->host, sizeof(target->host), "[%s]",
			   afs_address_format(&target->literal, text));
		return true;
	}
	if (length > 0 && host[length - 1] == '.')
		host[length - 1] = '\0';
	return g_strlcpy(target->host, host, sizeof(target->host)) < sizeof(target->host) &&
	       !strchr(host, ':') && (afs_address_parse(host, &target->literal) || is_name(host));
}

bool afs_target_parse(struct afs_bytes text, struct afs_target *ret)
{
	if (text.size == 0 || memchr(text.data, '\0', text.size))
		return false;

	g_autofree char *host = g_ascii_strdown((const char *)text.data, (gssize)text.size);
	char *colon = strrchr(host, ':');
	struct afs_target target = { 0 };
	unsigned port = 0;

	if (colon && !strchr(colon, ']')) {
		*colon = '\0';
		if (!afs_decimal_parse(colon + 1, 1, UINT16_MAX, &port))
			return false;
	}
	if (!parse_host(host, &target))
		return false;
	target.port = (uint16_t)port;
	*ret = target;
	return true;
}
