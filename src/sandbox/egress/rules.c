#include "sandbox/egress/rules.h"

#include "base/json.h"
#include "sandbox/egress/presets.h"

#define RULES_MAX 4096

void afs_refuse(struct afs_refusal *refusal, const char *reason, const char *format, ...)
{
	va_list arguments;

	refusal->reason = reason;
	va_start(arguments, format);
	g_vsnprintf(refusal->message, sizeof(refusal->message), format, arguments);
	va_end(arguments);
}

static bool parse_pattern(const char *pattern, struct afs_rule *rule)
{
	unsigned port = 0;

	rule->is_wildcard = pattern[0] == '*';
	if (!rule->is_wildcard)
		return afs_target_parse(afs_bytes_of_text(pattern), &rule->target);
	if (pattern[1] == '.')
		return afs_target_parse(afs_bytes_of_text(pattern + 2), &rule->target) &&
		       !rule->target.literal.size;
	if (pattern[1] && (pattern[1] != ':' || !afs_decimal_parse(pattern + 2, 1, UINT16_MAX, &port)))
		return false;
	rule->target.port = (uint16_t)port;
	return true;
}

static int parse_rule(const char *text, struct afs_rule *rule, struct afs_error *err)
{
	const char *at = strchrnul(text, '@');
	g_autofree char *pattern = g_strndup(text, at - text);

	if (!parse_pattern(pattern, rule))
		return afs_fail(err, EINVAL, "%s",
				strstr(text, "://") ? "give the host alone, not a URL"
				: !g_str_is_ascii(text)
					? "give the name in its ASCII form, with xn--"
					: "expected HOST, *.DOMAIN or an address, with or without :PORT");
	rule->is_mirror = *at;
	if (!rule->is_mirror)
		return 0;
	if (rule->is_wildcard || !rule->target.port)
		return afs_fail(err, EINVAL,
				"an internal mirror needs one host and one port: HOST:PORT@RANGE");
	if (!afs_address_range_parse(at + 1, &rule->range))
		return afs_fail(err, EINVAL, "'%s' is not an address, or a range such as 10.1.0.0/16",
				at + 1);
	return 0;
}

/* A rule that could never apply is a mistake. */
static int check_allowance(const struct afs_rule *rule, struct afs_error *err)
{
	const struct afs_address *literal = &rule->target.literal;
	const struct afs_address *named = rule->is_mirror ? &rule->range.first : literal;
	char text[INET6_ADDRSTRLEN];

	if (rule->is_mirror && literal->size && !afs_address_in_range(literal, &rule->range))
		return afs_fail(err, EINVAL, "the address is outside the range");
	if (!named->size)
		return 0;
	if (afs_address_classify(named) == AFS_ADDRESS_FORBIDDEN)
		return afs_fail(err, EINVAL, "no rule can open link-local, metadata or reserved addresses");
	if (!rule->is_mirror && afs_address_classify(named) == AFS_ADDRESS_PRIVATE)
		return afs_fail(err, EINVAL,
				"the address is private; for an internal mirror write %s:PORT@%s",
				rule->target.host, afs_address_format(named, text));
	return 0;
}

static int add_rules(GArray *rules, const json_t *texts, bool is_allowance, struct afs_error *err)
{
	if (json_array_size(texts) > RULES_MAX)
		return afs_fail(err, EINVAL, "more than %d network rules", RULES_MAX);
	for (size_t i = 0; i < json_array_size(texts); i++) {
		const char *text = json_string_value(json_array_get(texts, i)) ?: "";
		struct afs_rule rule = { 0 };

		if (parse_rule(text, &rule, err) < 0 || (is_allowance && check_allowance(&rule, err) < 0))
			return afs_wrap(err, "network rule '%.300s'", text);
		if (rule.is_mirror && !is_allowance)
			return afs_fail(err, EINVAL,
					"network rule '%s': a denial takes no range; see deny_addresses",
					text);
		rule.text = g_strdup(text);
		g_array_append_val(rules, rule);
	}
	return 0;
}

static int add_ranges(GArray *ranges, const json_t *texts, struct afs_error *err)
{
	for (size_t i = 0; i < json_array_size(texts); i++) {
		const char *text = json_string_value(json_array_get(texts, i)) ?: "";
		struct afs_address_range range;

		if (!afs_address_range_parse(text, &range))
			return afs_fail(
				err, EINVAL,
				"deny_addresses: '%s' is not an address, or a range such as 10.1.0.0/16",
				text);
		g_array_append_val(ranges, range);
	}
	return 0;
}

/* The message leaves the URL out, since it may hold a password. */
static int set_upstream(struct afs_rules *rules, const char *url, struct afs_error *err)
{
	g_autofree char *scheme = NULL, *credentials = NULL, *host = NULL, *authority = NULL;
	int port = -1;

	if (g_uri_split(url, G_URI_FLAGS_NONE, &scheme, &credentials, &host, &port, NULL, NULL, NULL, NULL) &&
	    host)
		authority = g_strdup_printf(strchr(host, ':') ? "[%s]:%d" : "%s:%d", host,
					    port < 0 ? AFS_PORT_HTTP : port);
	if (!authority || g_strcmp0(scheme, "http") != 0 ||
	    !afs_target_parse(afs_bytes_of_text(authority), &rules->upstream))
		return afs_fail(err, EINVAL, "upstream_proxy: expected http://[USER:PASSWORD@]HOST[:PORT]");
	if (credentials) {
		g_autofree char *encoded = g_base64_encode((const guchar *)credentials, strlen(credentials));

		rules->upstream_authorization = g_strconcat("Basic ", encoded, NULL);
	}
	return 0;
}

static void rule_clear(void *arg)
{
	g_free(((struct afs_rule *)arg)->text);
}

static GArray *new_rule_list(void)
{
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct afs_rule));

	g_array_set_clear_func(list, rule_clear);
	return list;
}

int afs_rules_new(const json_t *network, struct afs_rules **ret, struct afs_error *err)
{
	AFS_AUTO(afs_rules) *rules = g_new0(struct afs_rules, 1);
	const char *upstream = afs_json_string(network, "upstream");

	rules->allow = new_rule_list();
	rules->deny = new_rule_list();
	rules->deny_addresses = g_array_new(FALSE, FALSE, sizeof(struct afs_address_range));
	if (add_rules(rules->allow, json_object_get(network, "allow"), true, err) < 0 ||
	    add_rules(rules->deny, json_object_get(network, "deny"), false, err) < 0 ||
	    add_ranges(rules->deny_addresses, json_object_get(network, "deny_addresses"), err) < 0 ||
	    (upstream && set_upstream(rules, upstream, err) < 0))
		return afs_error_result(err);
	*ret = g_steal_pointer(&rules);
	return 0;
}

void afs_rules_free(struct afs_rules *rules)
{
	if (!rules)
		return;
	g_array_unref(rules->allow);
	g_array_unref(rules->deny);
	g_array_unref(rules->deny_addresses);
	g_free(rules->upstream_authorization);
	g_free(rules);
}

static bool host_matches(const struct afs_rule *rule, const struct afs_target *target)
{
	size_t length = strlen(target->host), domain = strlen(rule->target.host);

	if (!rule->is_wildcard)
		return g_str_equal(rule->target.host, target->host);
	if (target->literal.size)
		return false;
	return domain == 0 || (length > domain && target->host[length - domain - 1] == '.' &&
			       g_str_has_suffix(target->host, rule->target.host));
}

static bool is_web_port(uint16_t port)
{
	return port == AFS_PORT_HTTP || port == AFS_PORT_HTTPS;
}

static bool allows(const struct afs_rule *rule, const struct afs_target *target)
{
	return host_matches(rule, target) &&
	       (rule->target.port ? rule->target.port == target->port : is_web_port(target->port));
}

static bool denies(const struct afs_rule *rule, const struct afs_target *target)
{
	bool is_everything = rule->is_wildcard && !rule->target.host[0];

	return (is_everything || host_matches(rule, target)) &&
	       (!rule->target.port || rule->target.port == target->port);
}

static void refuse_unlisted(const struct afs_target *target, struct afs_refusal *refusal)
{
	g_autofree char *both = g_strdup_printf("%s:%u", target->host, target->port);
	const char *preset = is_web_port(target->port) ? afs_preset_naming(target->host) : NULL;

	if (target->literal.size && afs_address_classify(&target->literal) != AFS_ADDRESS_PUBLIC)
		afs_refuse(refusal, "not_allowed", "%s is not allowed, and is not a public address", both);
	else
		afs_refuse(refusal, "not_allowed", "%s is not allowed; the sandbox needs --allow %s", both,
			   preset ?: both);
}

const struct afs_rule *afs_rules_judge_name(const struct afs_rules *rules, const struct afs_target *target,
					    struct afs_refusal *refusal)
{
	const struct afs_rule *found = NULL;

	for (guint i = 0; i < rules->deny->len; i++) {
		const struct afs_rule *rule = &g_array_index(rules->deny, struct afs_rule, i);

		if (denies(rule, target)) {
			afs_refuse(refusal, "denied", "%s:%u is denied by the rule %s", target->host,
				   target->port, rule->text);
			return NULL;
		}
	}
	for (guint i = 0; i < rules->allow->len && (!found || found->is_mirror); i++)
		if (allows(&g_array_index(rules->allow, struct afs_rule, i), target))
			found = &g_array_index(rules->allow, struct afs_rule, i);
	if (!found)
		refuse_unlisted(target, refusal);
	return found;
}

static bool is_in_any(const struct afs_address *address, const GArray *ranges)
{
	for (guint i = 0; i < ranges->len; i++)
		if (afs_address_in_range(address, &g_array_index(ranges, struct afs_address_range, i)))
			return true;
	return false;
}

/* A refusal does not give the address: that would let a sandbox map the private network's names. */
const struct afs_rule *afs_rules_judge_address(const struct afs_rules *rules, const struct afs_target *target,
					       const struct afs_address *address, const GArray *own,
					       struct afs_refusal *refusal)
{
	const struct afs_rule *named = afs_rules_judge_name(rules, target, refusal);
	enum afs_address_class class = afs_address_classify(address);

	if (!named)
		return NULL;
	if (class == AFS_ADDRESS_FORBIDDEN || is_in_any(address, rules->deny_addresses)) {
		afs_refuse(
			refusal, "forbidden_address",
			"%s has a link-local, metadata, reserved or denied address, which no rule can open",
			target->host);
		return NULL;
	}
	for (guint i = 0; i < rules->allow->len; i++) {
		const struct afs_rule *rule = &g_array_index(rules->allow, struct afs_rule, i);

		if (rule->is_mirror && allows(rule, target) && afs_address_in_range(address, &rule->range))
			return rule;
	}
	if (named->is_mirror)
		afs_refuse(refusal, "outside_range", "%s has an address outside the range of its rule",
			   target->host);
	else if (class == AFS_ADDRESS_PRIVATE || is_in_any(address, own))
		afs_refuse(refusal, "private_address",
			   "%s has a private address; an internal mirror needs --allow %s:%u@RANGE",
			   target->host, target->host, target->port);
	else
		return named;
	return NULL;
}
