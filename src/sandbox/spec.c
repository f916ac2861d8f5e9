#include "sandbox/spec.h"

#include <inttypes.h>
#include <math.h>

#include "base/bytes.h"
#include "base/system.h"
#include "base/units.h"

#define MILLI 1000
#define NAME_PART_MAX 32
#define ID_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_"

#define INTERNAL AFS_SPEC_INTERNAL
#define ONCE AFS_SPEC_OPTION
#define OPERATOR AFS_SPEC_CONFIGURED
#define FIXED (AFS_SPEC_OPTION | AFS_SPEC_CONFIGURED)
#define LIVE (FIXED | AFS_SPEC_UPDATABLE)
#define POD AFS_SPEC_POD
#define TASK (AFS_SPEC_POD | AFS_SPEC_TASK)
#define ROW(name_, type_, member, uses_, placeholder_, help_)                                                \
	.name = (name_), .type = AFS_SPEC_##type_, .offset = offsetof(struct afs_spec, member),              \
	.uses = (uses_), .placeholder = (placeholder_), .help = (help_)

const struct afs_spec_option afs_spec_table[] = {
	{ ROW("id", TEXT, id, INTERNAL, NULL, NULL) },
	{ ROW("state_dir", TEXT, state_dir, INTERNAL, NULL, NULL) },
	{ ROW("cache_dir", TEXT, cache_dir, INTERNAL, NULL, NULL) },
	{ ROW("store", TEXT, store, INTERNAL, NULL, NULL) },
	{ ROW("store_options", LIST, store_options, INTERNAL, NULL, NULL) },
	{ ROW("private_paths", LIST, private_paths, INTERNAL, NULL, NULL) },
	{ ROW("store_origin", TEXT, store_origin, INTERNAL, NULL, NULL) },
	{ ROW("fork_of", TEXT, fork_of, INTERNAL, NULL, NULL) },
	{ ROW("imported", COUNT, imported, INTERNAL, NULL, NULL) },
	{ ROW("image_dir", TEXT, image_dir, INTERNAL, NULL, NULL) },
	{ ROW("network", JSON, network, INTERNAL, NULL, NULL) },
	{ ROW("from", TEXT, from, ONCE | TASK, "DIR|REF", "start a new session with these files") },
	{ ROW("task", TEXT, task, ONCE | TASK, "ID", "your own id for the work, for the audit log") },
	{ ROW("traceparent", TEXT, traceparent, ONCE | TASK, "HEADER",
	      "a W3C trace context, for the audit log") },
	{ ROW("image", PATH, image, FIXED, "PATH",
	      "the root: a directory or an archive (default: the host's tools)") },
	{ ROW("runtime", TEXT, runtime, FIXED, "PROGRAM", "runc, runsc or crun"), .preset = "runc" },
	{ ROW("env", VARIABLES, env, FIXED | TASK, "NAME[=VALUE]", "set a variable; may be repeated"),
	  .letter = 'e' },
	{ ROW("allow", LIST, allow, FIXED, "RULE", "a host, wildcard or preset to reach; may be repeated") },
	{ ROW("deny", LIST, deny, FIXED, "RULE", "an exception to --allow; may be repeated") },
	{ ROW("share", LIST, shares, FIXED, "URL:/PATH[:rw]",
	      "show s3://BUCKET/PREFIX at PATH, read-only unless :rw") },
	{ ROW("cpus", CPUS, millicpus, LIVE, "NUMBER", "processor time"), .preset = "2", .least = 10,
	  .most = 4096000 },
	{ ROW("memory", SIZE, memory_bytes, LIVE, "SIZE", "memory, with no swap"), .preset = "4Gi",
	  .least = 16 * AFS_MIB },
	{ ROW("pids_limit", COUNT, pids, LIVE, "NUMBER", "processes and threads"), .preset = "512",
	  .least = 16, .most = 1000000 },
	{ ROW("quota", SIZE, quota_bytes, FIXED | POD, "SIZE", "the workspace's size"), .preset = "10Gi",
	  .least = AFS_MIB },
	{ ROW("tmp_size", SIZE, tmp_bytes, FIXED, "SIZE", "the size of /tmp"), .preset = "2Gi",
	  .least = AFS_MIB },
	{ ROW("shm_size", SIZE, shm_bytes, FIXED, "SIZE", "the size of /dev/shm"), .preset = "256Mi",
	  .least = AFS_MIB },
	{ ROW("local_cache_size", SIZE, cache_bytes, FIXED, "SIZE", "the size of /cache"), .preset = "10Gi",
	  .least = AFS_MIB },
	{ ROW("timeout", AGE, timeout_ms, FIXED | TASK, "DURATION",
	      "kill a command after this long, or never"),
	  .preset = "120s", .least = 1 },
	{ ROW("idle_ttl", AGE, idle_ttl_ms, LIVE | TASK, "DURATION",
	      "remove it when idle this long, or never"),
	  .preset = "30m", .least = 1 },
	{ ROW("max_lifetime", AGE, lifetime_ms, LIVE | TASK, "DURATION", "remove it at this age, or never"),
	  .preset = "4h", .least = 1 },
	{ ROW("mount_options", LIST, mount_options, FIXED | POD, "LIST",
	      "for the workspace's mount, as in fsync=local,wait=30s") },
	{ ROW("cgroup_parent", TEXT, cgroup_parent, FIXED, "CGROUP",
	      "make the cgroup beneath this one (default: the caller's)") },
	{ ROW("max_sandboxes", COUNT, sandboxes_max, OPERATOR, NULL, NULL), .preset = "200", .least = 1 },
	{ 0 },
};

static void *member_of(const struct afs_spec *spec, const struct afs_spec_option *option)
{
	return (char *)spec + option->offset;
}

static bool is_list(const struct afs_spec_option *option)
{
	return option->type == AFS_SPEC_LIST || option->type == AFS_SPEC_VARIABLES;
}

static int parse_cpus(const char *value, uint64_t *ret)
{
	char *end = NULL;
	double cpus = g_ascii_strtod(value, &end);

	if (*end || !isfinite(cpus) || cpus < 0 || cpus > UINT32_MAX)
		return -EINVAL;
	*ret = (uint64_t)(cpus * MILLI + 0.5);
	return 0;
}

static int parse_number(enum afs_spec_type type, const char *value, uint64_t *ret, struct afs_error *err)
{
	if (type == AFS_SPEC_SIZE && afs_size_parse(value, ret) < 0)
		return afs_fail(err, EINVAL, "'%s' is not a size, such as 512M or 4Gi", value);
	if (type == AFS_SPEC_COUNT && !g_ascii_string_to_unsigned(value, 10, 0, INT64_MAX, ret, NULL))
		return afs_fail(err, EINVAL, "'%s' is not a whole number", value);
	if (type == AFS_SPEC_CPUS && parse_cpus(value, ret) < 0)
		return afs_fail(err, EINVAL, "'%s' is not a number of CPUs, such as 2 or 0.5", value);
	if (type == AFS_SPEC_AGE && g_ascii_strcasecmp(value, "never") == 0)
		*ret = AFS_NEVER;
	else if (type == AFS_SPEC_AGE && afs_duration_parse(value, (int64_t *)ret) < 0)
		return afs_fail(err, EINVAL, "'%s' is not a duration, such as 90s or 4h, or never", value);
	return 0;
}

static int refuse_bound(const struct afs_spec_option *option, const char *value, const char *side,
			uint64_t bound, struct afs_error *err)
{
	g_autofree char *text =
		option->type == AFS_SPEC_SIZE   ? g_format_size_full(bound, G_FORMAT_SIZE_IEC_UNITS)
		: option->type == AFS_SPEC_CPUS ? g_strdup_printf("%g", (double)bound / MILLI)
		: option->type == AFS_SPEC_AGE  ? g_strdup_printf("%" PRIu64 "ms; or say never", bound)
						: g_strdup_printf("%" PRIu64, bound);

	return afs_fail(err, EINVAL, "'%s' is out of range: the %s is %s", value, side, text);
}

static int set_number(const struct afs_spec_option *option, const char *value, uint64_t *member,
		      struct afs_error *err)
{
	uint64_t number = 0, most = option->most ?: INT64_MAX;

	if (parse_number(option->type, value, &number, err) < 0)
		return afs_error_result(err);
	if (number < option->least)
		return refuse_bound(option, value, "least", option->least, err);
	if (number > most)
		return refuse_bound(option, value, "most", most, err);
	*member = number;
	return 0;
}

/* As in Docker, a name alone passes on the caller's value, if there is one. */
static int add_variable(GPtrArray *list, const char *text, struct afs_error *err)
{
	const char *inherited = g_getenv(text);

	if (*text == '=')
		return afs_fail(err, EINVAL, "needs a name before '='");
	if (strchr(text, '='))
		g_ptr_array_add(list, g_strdup(text));
	else if (inherited && !g_utf8_validate(inherited, -1, NULL))
		return afs_fail(err, EINVAL, "the value of %s is not UTF-8", text);
	else if (inherited)
		g_ptr_array_add(list, g_strconcat(text, "=", inherited, NULL));
	return 0;
}

static int set_option(struct afs_spec *spec, const struct afs_spec_option *option, const char *value,
		      struct afs_error *err)
{
	void *member = member_of(spec, option);

	if (!*value)
		return afs_fail(err, EINVAL, "needs a value");
	if (!g_utf8_validate(value, -1, NULL))
		return afs_fail(err, EINVAL, "the value is not UTF-8");
	if (option->type >= AFS_SPEC_SIZE)
		return set_number(option, value, member, err);
	if (option->type == AFS_SPEC_VARIABLES)
		return add_variable(*(GPtrArray **)member, value, err);
	if (option->type == AFS_SPEC_LIST) {
		g_ptr_array_add(*(GPtrArray **)member, g_strdup(value));
		return 0;
	}
	g_free(*(char **)member);
	*(char **)member =
		option->type == AFS_SPEC_PATH ? g_canonicalize_filename(value, NULL) : g_strdup(value);
	return 0;
}

static const struct afs_spec_option *find_option(const char *name, unsigned uses)
{
	g_autofree char *plain = g_strdelimit(g_ascii_strdown(name, -1), "-", '_');

	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++)
		if (o->uses & uses && g_str_equal(o->name, plain))
			return o;
	return NULL;
}

int afs_spec_set(struct afs_spec *spec, unsigned uses, const char *name, const char *value,
		 struct afs_error *err)
{
	const struct afs_spec_option *option = find_option(name, uses);

	if (!option)
		return afs_fail(err, EINVAL, "'%s' cannot be set here", name);
	return set_option(spec, option, value, err) < 0 ? afs_wrap(err, "%s", name) : 0;
}

struct afs_spec *afs_spec_new(void)
{
	struct afs_spec *spec = g_new0(struct afs_spec, 1);
	struct afs_error err;

	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++)
		if (is_list(o))
			*(GPtrArray **)member_of(spec, o) = g_ptr_array_new_with_free_func(g_free);
		else if (o->preset && set_option(spec, o, o->preset, &err) < 0)
			g_error("%s: %s", o->name, err.msg);
	return spec;
}

void afs_spec_free(struct afs_spec *spec)
{
	for (const struct afs_spec_option *o = afs_spec_table; spec && o->name; o++)
		if (is_list(o))
			g_ptr_array_unref(*(GPtrArray **)member_of(spec, o));
		else if (o->type == AFS_SPEC_JSON)
			json_decref(*(json_t **)member_of(spec, o));
		else if (o->type < AFS_SPEC_SIZE)
			g_free(*(char **)member_of(spec, o));
	g_free(spec);
}

/* A key file has each key once, so a list's members share a line. All values are read as a shell would. */
static int configure_option(struct afs_spec *spec, const char *line, struct afs_error *err)
{
	g_auto(GStrv) pair = g_strsplit(line, "=", 2);
	const struct afs_spec_option *option = find_option(pair[0], AFS_SPEC_CONFIGURED);
	g_auto(GStrv) words = NULL;

	if (!option)
		return afs_fail(err, EINVAL, "unknown setting '%s'", pair[0]);
	if (!g_shell_parse_argv(pair[1], NULL, &words, NULL))
		return afs_fail(err, EINVAL, "%s: is empty, or has an unmatched quote", pair[0]);

	g_autofree char *whole = g_strjoinv(" ", words);
	char *single[] = { whole, NULL };

	if (option->type == AFS_SPEC_PATH && !g_path_is_absolute(whole))
		return afs_fail(err, EINVAL, "%s: '%s' must be an absolute path", pair[0], whole);
	for (char **word = is_list(option) ? words : single; *word; word++)
		if (set_option(spec, option, *word, err) < 0)
			return afs_wrap(err, "%s", pair[0]);
	return 0;
}

int afs_spec_configure(struct afs_spec *spec, const struct afs_settings *settings, struct afs_error *err)
{
	spec->state_dir = g_strdup(settings->state_dir);
	spec->cache_dir = g_strdup(settings->cache_dir);
	spec->store = settings->store ? g_strdup(settings->store) : afs_default_store();
	afs_settings_to_arguments(settings, AFS_SCOPE_STORE, spec->store_options);
	for (guint i = 0; settings->sandbox && i < settings->sandbox->len; i++)
		if (configure_option(spec, settings->sandbox->pdata[i], err) < 0)
			return afs_wrap(err, "configuration file: [sandbox]");
	return 0;
}

static void append_name_part(GString *id, const char *text)
{
	g_autofree char *part = g_strcanon(g_strndup(text ?: "", NAME_PART_MAX), ID_CHARACTERS, '-');
	const char *start = part + strspn(part, "-_");

	if (*start)
		g_string_append_printf(id, "%s-", start);
}

void afs_spec_name(struct afs_spec *spec)
{
	if (spec->id)
		return;

	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%Y%m%d-%H%M%S");
	GString *id = g_string_new(NULL);
	uint32_t bits = 0;

	afs_system.random(&bits, sizeof(bits));
	append_name_part(id, g_get_user_name());
	append_name_part(id, spec->task);
	g_string_append_printf(id, "%s-%08" PRIx32, time, bits);
	spec->id = g_string_free(id, FALSE);
}

bool afs_spec_is_gvisor(const struct afs_spec *spec)
{
	const char *slash = strrchr(spec->runtime, '/');

	return g_str_has_prefix(slash ? slash + 1 : spec->runtime, "runsc");
}

static json_t *member_to_json(const struct afs_spec_option *option, const void *member)
{
	if (is_list(option)) {
		const GPtrArray *list = *(GPtrArray *const *)member;
		json_t *array = json_array();

		for (guint i = 0; i < list->len; i++)
			json_array_append_new(array, afs_json_text(list->pdata[i]));
		return array;
	}
	if (option->type == AFS_SPEC_JSON)
		return json_deep_copy(*(json_t *const *)member) ?: json_object();
	if (option->type < AFS_SPEC_SIZE)
		return afs_json_text(*(char *const *)member);

	int64_t number = *(const int64_t *)member;

	if (option->type == AFS_SPEC_CPUS)
		return json_real((double)number / MILLI);
	return option->type == AFS_SPEC_AGE && number == AFS_NEVER ? json_null() : json_integer(number);
}

json_t *afs_spec_to_json(const struct afs_spec *spec)
{
	json_t *json = json_object();

	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++)
		json_object_set_new(json, o->name, member_to_json(o, member_of(spec, o)));
	return json;
}

static void member_from_json(const struct afs_spec_option *option, const json_t *value, void *member)
{
	if (is_list(option)) {
		for (size_t i = 0; i < json_array_size(value); i++)
			g_ptr_array_add(*(GPtrArray **)member,
					g_strdup(json_string_value(json_array_get(value, i)) ?: ""));
	} else if (option->type == AFS_SPEC_JSON) {
		*(json_t **)member = json_deep_copy(value);
	} else if (option->type < AFS_SPEC_SIZE) {
		g_free(*(char **)member);
		*(char **)member = g_strdup(json_string_value(value));
	} else if (option->type == AFS_SPEC_CPUS) {
		*(uint64_t *)member = (uint64_t)(json_number_value(value) * MILLI + 0.5);
	} else {
		*(int64_t *)member = json_is_null(value) ? AFS_NEVER : json_integer_value(value);
	}
}

struct afs_spec *afs_spec_from_json(const json_t *json)
{
	struct afs_spec *spec = afs_spec_new();

	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++)
		if (json_object_get(json, o->name))
			member_from_json(o, json_object_get(json, o->name), member_of(spec, o));
	return spec;
}

char *afs_sandbox_dir(const char *state_dir, const char *id)
{
	return g_build_filename(state_dir, "sandboxes", id, NULL);
}
