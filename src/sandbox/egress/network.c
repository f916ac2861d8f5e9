#include "sandbox/egress/network.h"

#include "base/json.h"
#include "base/units.h"
#include "sandbox/egress/presets.h"
#include "sandbox/egress/rules.h"

#define LOOPBACK "127.0.0.1"

/* ssh cannot use an HTTP proxy by itself, and bash is in more images than any netcat that can. */
#define SSH_TUNNEL                                                                                           \
	"exec 3<>/dev/tcp/" LOOPBACK "/$3; printf \"CONNECT $1:$2 HTTP/1.0\\r\\n\\r\\n\" >&3; "              \
	"while read -r line <&3 && [ ${#line} -gt 1 ]; do :; done; cat <&3 & exec cat >&3"

static void append_once(json_t *list, const char *text)
{
	g_autoptr(json_t) item = afs_json_text(text);

	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_equal(json_array_get(list, i), item))
			return;
	json_array_append(list, item);
}

static int refuse_preset(const char *word, const GPtrArray *presets, struct afs_error *err)
{
	g_autoptr(GString) names = g_string_new(NULL);

	for (const struct afs_builtin_preset *preset = afs_builtin_presets; preset->name; preset++)
		g_string_append_printf(names, "%s, ", preset->name);
	for (guint i = 0; presets && i < presets->len; i++)
		g_string_append_printf(names, "%s, ", ((const struct afs_preset *)presets->pdata[i])->name);
	return afs_fail(err, EINVAL, "'%.100s' is not a preset: use %sor give a host's full name or its port",
			word, names->str);
}

static int expand_list(const char *text, const GPtrArray *presets, json_t *rules, json_t *env,
		       struct afs_error *err);

/* The operator's presets hide built-in ones of the same name, and may themselves name only those. */
static int expand_preset(const char *name, const GPtrArray *presets, json_t *rules, json_t *env,
			 struct afs_error *err)
{
	for (guint i = 0; presets && i < presets->len; i++) {
		const struct afs_preset *preset = presets->pdata[i];

		if (g_ascii_strcasecmp(preset->name, name) != 0)
			continue;
		for (char **variable = preset->env; env && *variable; variable++) {
			g_auto(GStrv) parts = g_strsplit(*variable, "=", 2);

			json_object_set_new(env, parts[0], afs_json_text(parts[1]));
		}
		return expand_list(preset->allow, NULL, rules, NULL, err) < 0
			       ? afs_wrap(err, "[preset %s]", preset->name)
			       : 0;
	}
	for (const struct afs_builtin_preset *preset = afs_builtin_presets; preset->name; preset++) {
		if (g_ascii_strcasecmp(preset->name, name) != 0)
			continue;
		for (const char *const *host = preset->hosts; *host; host++)
			append_once(rules, *host);
		return 0;
	}
	return refuse_preset(name, presets, err);
}

/* text and env may be NULL. */
static int expand_list(const char *text, const GPtrArray *presets, json_t *rules, json_t *env,
		       struct afs_error *err)
{
	g_auto(GStrv) words = afs_list_parse(text);

	for (char **word = words; *word; word++) {
		if (strpbrk(*word, ".:*@"))
			append_once(rules, *word);
		else if (expand_preset(*word, presets, rules, env, err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

static int expand_lists(const GPtrArray *texts, const GPtrArray *presets, json_t *rules, json_t *env,
			struct afs_error *err)
{
	for (guint i = 0; texts && i < texts->len; i++)
		if (expand_list(texts->pdata[i], presets, rules, env, err) < 0)
			return afs_error_result(err);
	return 0;
}

/* By name, since a provider's addresses also serve much else. */
static void deny_endpoint(json_t *rules, const char *url)
{
	g_autofree char *host = NULL;
	int port = -1;

	if (!url || !g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, &port, NULL))
		return;

	g_autoptr(GString) rule = g_string_new(NULL);

	g_string_printf(rule, strchr(host, ':') ? "[%s]" : "%s", host);
	if (port > 0)
		g_string_append_printf(rule, ":%d", port);
	append_once(rules, rule->str);
}

int afs_network_resolve(const struct afs_network_request *request, json_t **ret, struct afs_error *err)
{
	const struct afs_settings *settings = request->settings;
	json_t *allow = json_array(), *deny = json_array(), *ranges = json_array(), *env = json_object();
	g_autoptr(json_t) network = json_pack("{s:o, s:o, s:o, s:o}", "allow", allow, "deny", deny,
					      "deny_addresses", ranges, "env", env);
	g_auto(GStrv) words = afs_list_parse(settings->deny_addresses);
	AFS_AUTO(afs_rules) *checked = NULL;

	for (char **word = words; *word; word++)
		append_once(ranges, *word);
	if (settings->upstream_proxy)
		json_object_set_new(network, "upstream", afs_json_text(settings->upstream_proxy));
	deny_endpoint(deny, request->store_endpoint);
	if (expand_lists(request->allow, settings->presets, allow, env, err) < 0 ||
	    expand_lists(request->deny, settings->presets, deny, NULL, err) < 0 ||
	    afs_rules_new(network, &checked, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&network);
	return 0;
}

json_t *afs_network_describe(const json_t *network)
{
	json_t *copy = json_deep_copy(network) ?: json_object(), *names = json_array(), *value = NULL;
	const char *name = NULL, *upstream = afs_json_string(network, "upstream");
	g_autoptr(GUri) uri = upstream ? g_uri_parse(upstream, G_URI_FLAGS_NONE, NULL) : NULL;

	json_object_foreach(json_object_get(network, "env"), name, value)
		json_array_append_new(names, json_string(name));
	json_object_set_new(copy, "env", names);

	g_autofree char *shown = uri ? g_uri_to_string_partial(uri, G_URI_HIDE_USERINFO) : NULL;

	json_object_set_new(copy, "upstream", afs_json_text(shown));
	return copy;
}

char **afs_network_environment(const json_t *network, uint16_t port, char **env)
{
	g_autofree char *url = g_strdup_printf("http://" LOOPBACK ":%u", port);
	g_autofree char *java =
		g_strdup_printf("-Dhttp.proxyHost=" LOOPBACK
				" -Dhttp.proxyPort=%u -Dhttps.proxyHost=" LOOPBACK " -Dhttps.proxyPort=%u",
				port, port);
	g_autofree char *tunnel =
		g_strdup_printf("ProxyCommand=bash -c '%s' tunnel %%h %%p %u", SSH_TUNNEL, port);
	g_autofree char *quoted = g_shell_quote(tunnel);
	g_autofree char *ssh = g_strconcat("ssh -o ", quoted, NULL);
	const char *direct = "localhost," LOOPBACK ",::1";
	const char *const variables[][2] = {
		{ "http_proxy", url },         { "HTTP_PROXY", url },       { "https_proxy", url },
		{ "HTTPS_PROXY", url },        { "no_proxy", direct },      { "NO_PROXY", direct },
		{ "YARN_HTTP_PROXY", url },    { "YARN_HTTPS_PROXY", url }, { "NODE_USE_ENV_PROXY", "1" },
		{ "JAVA_TOOL_OPTIONS", java }, { "GIT_SSH_COMMAND", ssh },
	};
	const char *name = NULL;
	json_t *value = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
		env = g_environ_setenv(env, variables[i][0], variables[i][1], TRUE);
	json_object_foreach(json_object_get(network, "env"), name, value) env =
		g_environ_setenv(env, name, json_string_value(value) ?: "", TRUE);
	return env;
}
