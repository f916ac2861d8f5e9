#include "protocol/ceiling.h"

#include "base/bytes.h"
#include "base/units.h"
#include "sandbox/wire/pod_files.h"
#include "workspace/session_id.h"

#define SESSION_PREFIX_MAX 64 /* leaves room for the rest of an id */

/* The sidecars of a node share a state directory and keys, so each must keep to its own pod. */
static const char *own_pod(void)
{
	return access(AFS_SANDBOX_WORKSPACES "/" AFS_POD_DIR, F_OK) == 0 ? AFS_SANDBOX_WORKSPACES : NULL;
}

int afs_ceiling_new(const struct afs_settings *settings, struct afs_spec *sandbox, struct afs_ceiling **ret,
		    struct afs_error *err)
{
	AFS_AUTO(afs_ceiling) *ceiling = g_new(struct afs_ceiling, 1);

	*ceiling = (struct afs_ceiling){
		.sandbox = sandbox,
		.timeout_max_ms = settings->max_timeout_ms,
		.pod = g_strdup(settings->pod ?: own_pod()),
		.session_prefix = g_strdup(settings->session_prefix ?: ""),
		.uri_prefixes = afs_list_parse(settings->allow_uris),
		.internal_names = afs_list_parse(settings->internal_names),
		.internal_addresses = afs_list_parse(settings->internal_addresses),
		.checks_code = !settings->no_code_check,
		.redacts_output = !settings->no_redaction,
	};
	if (ceiling->timeout_max_ms < 1000)
		return afs_fail(err, EINVAL, "max_timeout must be at least 1s");

	g_autofree char *sample = g_strconcat(ceiling->session_prefix, "a", NULL);

	if (strlen(ceiling->session_prefix) > SESSION_PREFIX_MAX || !afs_session_id_is_valid(sample))
		return afs_fail(err, EINVAL,
				"session_prefix is the start of an id, such as team-a. with no wildcard and "
				"up to %d characters",
				SESSION_PREFIX_MAX);
	for (char **prefix = ceiling->uri_prefixes; *prefix; prefix++)
		if (!strstr(*prefix, "://"))
			return afs_fail(err, EINVAL, "allow_uris: '%s' is not like s3://BUCKET/PREFIX",
					*prefix);
	*ret = g_steal_pointer(&ceiling);
	return 0;
}

void afs_ceiling_free(struct afs_ceiling *ceiling)
{
	if (!ceiling)
		return;
	afs_spec_free(ceiling->sandbox);
	g_free(ceiling->pod);
	g_free(ceiling->session_prefix);
	g_strfreev(ceiling->uri_prefixes);
	g_strfreev(ceiling->internal_names);
	g_strfreev(ceiling->internal_addresses);
	g_free(ceiling);
}

/* Asked at each call, since a warm pod gets its session late. Only its sidecar can make this link. */
static bool is_session_of(const char *pod, const char *ref)
{
	g_autofree char *alias = g_build_filename(pod, ref, NULL);

	return afs_session_id_is_valid(ref) && g_file_test(alias, G_FILE_TEST_IS_SYMLINK);
}

bool afs_ceiling_reaches(const struct afs_ceiling *ceiling, const char *ref)
{
	return g_str_has_prefix(ref, ceiling->session_prefix) &&
	       (!ceiling->pod || is_session_of(ceiling->pod, ref));
}

void afs_ceiling_name(const struct afs_ceiling *ceiling, struct afs_spec *spec)
{
	afs_spec_name(spec);

	g_autofree char *rest = spec->id;

	spec->id = g_strconcat(ceiling->session_prefix, rest, NULL);
}

struct afs_spec *afs_ceiling_spec(const struct afs_ceiling *ceiling)
{
	g_autoptr(json_t) json = afs_spec_to_json(ceiling->sandbox);

	return afs_spec_from_json(json);
}

static char *describe_amount(enum afs_spec_type type, uint64_t amount)
{
	if (type == AFS_SPEC_SIZE)
		return g_strdup_printf("%" G_GUINT64_FORMAT " MiB", amount / AFS_MIB);
	if (type == AFS_SPEC_COUNT)
		return g_strdup_printf("%" G_GUINT64_FORMAT, amount);
	return g_strdup_printf("%.10g%s", (double)amount / 1000, type == AFS_SPEC_AGE ? " seconds" : "");
}

int afs_ceiling_lower(const struct afs_ceiling *ceiling, struct afs_spec *spec, const char *option,
		      const char *value, struct afs_error *err)
{
	const struct afs_spec_option *row = afs_spec_table;

	while (row->name && strcmp(row->name, option) != 0)
		row++;
	g_assert(row->name && row->type >= AFS_SPEC_SIZE);
	if (afs_spec_set(spec, AFS_SPEC_OPTION, option, value, err) < 0)
		return afs_error_result(err);

	uint64_t most = G_STRUCT_MEMBER(uint64_t, ceiling->sandbox, row->offset);

	if (G_STRUCT_MEMBER(uint64_t, spec, row->offset) <= most)
		return 0;

	g_autofree char *amount = describe_amount(row->type, most);

	return afs_fail(err, EPERM, "the operator limits %s to %s: ask for no more, or leave it out", option,
			amount);
}

int afs_ceiling_allow(const struct afs_ceiling *ceiling, struct afs_spec *spec, const json_t *rules,
		      struct afs_error *err)
{
	g_autoptr(GString) typed = g_string_new(NULL);

	for (guint i = 0; i < ceiling->sandbox->allow->len; i++)
		g_string_append_printf(typed, "%s%s", i ? ", " : "",
				       (char *)ceiling->sandbox->allow->pdata[i]);

	g_auto(GStrv) allowed = afs_list_parse(typed->str);

	g_ptr_array_set_size(spec->allow, 0);
	for (size_t i = 0; i < json_array_size(rules); i++) {
		const char *rule = json_string_value(json_array_get(rules, i));
		char **match = allowed;

		while (*match && g_ascii_strcasecmp(*match, rule) != 0)
			match++;
		if (!*allowed)
			return afs_fail(err, EPERM, "the operator allows no network: leave allow out");
		if (!*match)
			return afs_fail(err, EPERM, "the operator does not allow '%.100s': choose from %s",
					rule, typed->str);
		g_ptr_array_add(spec->allow, g_strdup(*match));
	}
	return 0;
}
