#include "protocol/versions.h"

#include "base/bytes.h"
#include "protocol/schema.h"
#include "workspace/session_id.h"

#define REQUEST_BYTES_DEFAULT (16 * AFS_MIB)
#define REQUEST_BYTES_MOST (64 * AFS_MIB)
#define NAME_BYTES_MAX 64

/* agent-protocol.json, as local.mk embeds it. */
extern const unsigned char afs_agent_protocol[];

static void free_version(void *arg)
{
	struct afs_protocol *version = arg;

	json_decref(version->document);
	g_free(version);
}

static const char *name_of(const json_t *tool)
{
	return afs_json_string(tool, "name");
}

static const json_t *find_tool(const json_t *tools, const char *name)
{
	for (size_t i = 0; i < json_array_size(tools); i++)
		if (g_strcmp0(name_of(json_array_get(tools, i)), name) == 0)
			return json_array_get(tools, i);
	return NULL;
}

static int vet_tools(const json_t *tools, const json_t *built_in, struct afs_error *err)
{
	for (size_t i = 0; i < json_array_size(tools); i++) {
		const json_t *tool = json_array_get(tools, i);
		const char *name = name_of(tool);

		if (!name || find_tool(tools, name) != tool)
			return afs_fail(err, EINVAL, "tool %zu needs a name of its own", i + 1);
		if (!find_tool(built_in, name))
			return afs_fail(err, EINVAL, "this program has no tool %s", name);
		if (afs_schema_vet(json_object_get(tool, "inputSchema"), err) < 0)
			return afs_wrap(err, "%s", name);
	}
	return 0;
}

static int add_version(struct afs_versions *versions, const char *text, struct afs_error *err)
{
	json_error_t problem;
	g_autoptr(json_t) document = json_loads(afs_skip_bom(text), JSON_REJECT_DUPLICATES, &problem);
	struct afs_protocol version = { .document = document };
	const struct afs_protocol *namesake = NULL;
	json_int_t request_bytes = REQUEST_BYTES_DEFAULT;

	if (!document)
		return afs_fail(err, EINVAL, "line %d: %s", problem.line, problem.text);
	if (json_unpack(document, "{s:s, s:o, s:o}", "version", &version.name, "tools", &version.tools,
			"limits", &version.limits) < 0 ||
	    !json_is_array(version.tools) || !*version.name || strlen(version.name) > NAME_BYTES_MAX)
		return afs_fail(err, EINVAL,
				"it needs \"version\", a short string, \"limits\" and an array of \"tools\"");
	if (json_unpack((json_t *)version.limits, "{s?I}", "request_bytes", &request_bytes) < 0 ||
	    request_bytes < 1 || request_bytes > (json_int_t)REQUEST_BYTES_MOST)
		return afs_fail(err, EINVAL, "limits.request_bytes must be a number of bytes, up to 64 MiB");
	if (afs_versions_find(versions, version.name, &namesake, err) == 0)
		return afs_fail(err, EINVAL, "there is a version %s already", version.name);

	const struct afs_protocol *built_in = versions->all->len ? versions->all->pdata[0] : &version;

	if (vet_tools(version.tools, built_in->tools, err) < 0)
		return afs_error_result(err);
	json_object_update_missing((json_t *)version.limits, (json_t *)built_in->limits);
	version.handled_tools = built_in->tools;
	version.request_bytes_max = (size_t)request_bytes;
	versions->request_bytes_max = MAX(versions->request_bytes_max, version.request_bytes_max);
	json_incref(document);
	g_ptr_array_add(versions->all, g_memdup2(&version, sizeof(version)));
	return 0;
}

static int add_directory(struct afs_versions *versions, const char *path, struct afs_error *err)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GDir) dir = g_dir_open(path, 0, &error);

	for (const char *name; dir && (name = g_dir_read_name(dir));) {
		g_autofree char *file = g_build_filename(path, name, NULL);
		g_autofree char *text = NULL;

		if (!g_str_has_suffix(name, ".json"))
			continue;
		if (!g_file_get_contents(file, &text, NULL, &error))
			break;
		if (add_version(versions, text, err) < 0)
			return afs_wrap(err, "%s", file);
	}
	return error ? afs_fail(err, EINVAL, "protocol_dir: %s", error->message) : 0;
}

int afs_versions_load(const struct afs_settings *settings, struct afs_versions **ret, struct afs_error *err)
{
	AFS_AUTO(afs_versions) *versions = g_new0(struct afs_versions, 1);

	versions->all = g_ptr_array_new_with_free_func(free_version);
	if (add_version(versions, (const char *)afs_agent_protocol, err) < 0)
		return afs_wrap(err, "agent-protocol.json");
	versions->preferred = versions->all->pdata[0];
	if ((settings->protocol_dir && add_directory(versions, settings->protocol_dir, err) < 0) ||
	    afs_versions_find(versions, settings->protocol_version, &versions->preferred, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&versions);
	return 0;
}

void afs_versions_free(struct afs_versions *versions)
{
	if (versions)
		g_ptr_array_unref(versions->all);
	g_free(versions);
}

int afs_versions_find(const struct afs_versions *versions, const char *name, const struct afs_protocol **ret,
		      struct afs_error *err)
{
	g_autoptr(GString) known = g_string_new(NULL);

	for (guint i = 0; i < versions->all->len; i++) {
		const struct afs_protocol *version = versions->all->pdata[i];

		if (name ? g_str_equal(name, version->name) : version == versions->preferred) {
			*ret = version;
			return 0;
		}
		g_string_append_printf(known, "%s\"%s\"", i ? ", " : "", version->name);
	}
	return afs_fail(err, EPROTONOSUPPORT, "there is no protocol version \"%.64s\" here, only %s",
			name ?: "", known->str);
}

static int refuse_tool(const struct afs_protocol *version, const char *name, struct afs_error *err)
{
	g_autoptr(GString) known = g_string_new(NULL);

	for (size_t i = 0; i < json_array_size(version->tools); i++)
		g_string_append_printf(known, "%s%s", i ? ", " : "",
				       name_of(json_array_get(version->tools, i)));
	return afs_fail(err, ENOSYS, "there is no tool \"%.64s\" in protocol version %s; use one of %s", name,
			version->name, known->str);
}

int afs_protocol_check(const struct afs_protocol *version, const char *tool, json_t *args,
		       size_t request_bytes, struct afs_error *err)
{
	const json_t *description = find_tool(version->tools, tool);

	if (!description)
		return refuse_tool(version, tool, err);
	if (request_bytes > version->request_bytes_max)
		return afs_fail(err, E2BIG,
				"protocol version %s limits a request to %zu bytes: send less at a time",
				version->name, version->request_bytes_max);
	if (afs_schema_apply(json_object_get(description, "inputSchema"), args, err) < 0)
		return afs_wrap(err, "%s", tool);
	if (version->tools != version->handled_tools &&
	    afs_schema_apply(json_object_get(find_tool(version->handled_tools, tool), "inputSchema"), args,
			     err) < 0)
		return afs_wrap(err, "%s", tool);

	const char *id = afs_json_string(args, "sandbox_id");

	return id && afs_session_id_check(id, err) < 0 ? afs_wrap(err, "%s: sandbox_id", tool) : 0;
}
