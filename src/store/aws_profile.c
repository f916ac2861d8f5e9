#include "store/aws_profile.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"

#define MAX_FILE_SIZE (16 * AFS_MIB)

struct parser {
	const char *section;
	GHashTable *settings;
	bool inside, found;
	const char *parent; /* the last setting, if it had no value and so may have sub-settings */
	size_t parent_indent;
};

const char *afs_aws_getenv(char **env, const char *name)
{
	const char *value = g_environ_getenv(env, name);

	return value && *value ? value : NULL;
}

/* A comment starts the line or follows a space, since a secret may contain either mark. */
static char *strip_comment(char *line)
{
	for (char *c = line; *c; c++)
		if ((*c == '#' || *c == ';') && (c == line || g_ascii_isspace(c[-1]))) {
			*c = '\0';
			break;
		}
	return g_strstrip(line);
}

/* [profile  "x"] is [profile x]. */
static bool is_section(const char *heading, const char *section)
{
	g_auto(GStrv) words = g_strsplit_set(heading, " \t\"'", -1);
	g_autoptr(GString) name = g_string_new(NULL);

	for (char **word = words; *word; word++)
		if (**word)
			g_string_append_printf(name, "%s%s", name->len ? " " : "", *word);
	return g_str_equal(name->str, section);
}

static bool parse_heading(struct parser *parser, char *line)
{
	char *end = strchr(line, ']');

	if (!end)
		return false;
	*end = '\0';
	parser->inside = is_section(line + 1, parser->section);
	parser->found |= parser->inside;
	parser->parent = NULL;
	return true;
}

static bool parse_setting(struct parser *parser, char *line, size_t indent)
{
	char *separator = strpbrk(line, "=:");

	if (!separator || separator == line)
		return false;
	*separator = '\0';

	const char *name = g_strchomp(line);
	const char *value = g_strchug(separator + 1);
	bool is_nested = parser->parent && indent > parser->parent_indent;
	g_autofree char *path = is_nested ? g_strjoin(".", parser->parent, name, NULL) : g_strdup(name);

	if (*value)
		g_hash_table_insert(parser->settings, g_ascii_strdown(path, -1), g_strdup(value));
	if (!is_nested) {
		parser->parent = *value ? NULL : name;
		parser->parent_indent = indent;
	}
	return true;
}

static bool parse_line(struct parser *parser, char *line)
{
	size_t indent = strspn(line, " \t");

	if (!*strip_comment(line))
		return true;
	if (*line == '[')
		return parse_heading(parser, line);
	return !parser->inside || parse_setting(parser, line, indent);
}

int afs_aws_parse_section(struct afs_bytes text, const char *section, GHashTable *settings,
			  struct afs_error *err)
{
	if (text.size && memchr(text.data, '\0', text.size))
		return afs_fail(err, EINVAL, "it is not UTF-8 text; if it is UTF-16, save it as UTF-8");

	g_autoptr(GString) copy = g_string_new_len((const char *)text.data, (gssize)text.size);
	struct parser parser = { .section = section, .settings = settings };
	char *line = copy->str + afs_bom_size(text);

	for (int number = 1; *line; number++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');

		*end = '\0';
		if (!parse_line(&parser, line))
			return afs_fail(err, EINVAL, "line %d is neither [SECTION] nor NAME = VALUE", number);
		line = next;
	}
	return parser.found;
}

static char *file_path(char **env, const char *variable, const char *name)
{
	const char *home = afs_aws_getenv(env, "HOME") ?: g_get_home_dir();
	const char *path = afs_aws_getenv(env, variable);

	if (!path)
		return g_build_filename(home, ".aws", name, NULL);
	return g_str_has_prefix(path, "~/") ? g_build_filename(home, path + 2, NULL) : g_strdup(path);
}

char *afs_aws_config_path(char **env)
{
	return file_path(env, "AWS_CONFIG_FILE", "config");
}

char *afs_aws_credentials_path(char **env)
{
	return file_path(env, "AWS_SHARED_CREDENTIALS_FILE", "credentials");
}

/* As in AWS's tools, a file that cannot be found is empty. */
static int load_section(const char *path, const char *section, GHashTable *settings, struct afs_error *err)
{
	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
		return 0;

	AFS_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat st;
	if (fd < 0 || fstat(fd, &st) < 0)
		return afs_fail(err, EACCES, "read %s: %s", path, g_strerror(errno));

	size_t size = (size_t)st.st_size;
	if (size > MAX_FILE_SIZE)
		return afs_fail(err, EFBIG, "%s is over 16 MiB, so it is not an AWS settings file", path);

	g_autofree char *text = g_malloc(size);
	if (afs_pread_all(fd, text, size, 0) < 0)
		return afs_fail_errno(err, "read %s", path);

	int found = afs_aws_parse_section(afs_bytes_at(text, size), section, settings, err);
	return found < 0 ? afs_wrap(err, "%s", path) : found;
}

static int load_config(const char *path, const char *name, GHashTable *settings, struct afs_error *err)
{
	g_autofree char *section = g_strconcat("profile ", name, NULL);

	if (g_str_equal(name, "default") && load_section(path, name, settings, err) < 0)
		return afs_error_result(err);

	int found = load_section(path, section, settings, err);
	const char *services = g_hash_table_lookup(settings, "services");
	if (found < 0 || !services)
		return found;

	g_autofree char *services_section = g_strconcat("services ", services, NULL);
	found = load_section(path, services_section, settings, err);
	return found ?: afs_fail(err, EINVAL, "%s has no [%s] section", path, services_section);
}

const char *afs_aws_profile_name(char **env, const char *explicit)
{
	return explicit ?: afs_aws_getenv(env, "AWS_PROFILE") ?: "default";
}

int afs_aws_profile_load(char **env, const char *explicit, GHashTable **ret, struct afs_error *err)
{
	const char *name = afs_aws_profile_name(env, explicit);
	g_autofree char *config = afs_aws_config_path(env);
	g_autofree char *credentials = afs_aws_credentials_path(env);
	g_autoptr(GHashTable) settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

	int in_config = load_config(config, name, settings, err);
	if (in_config < 0)
		return in_config;

	/* Keys come whole from one file: a token left in the config file does not belong to these. */
	g_autoptr(GHashTable) own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	int in_credentials = load_section(credentials, name, own, err);
	if (in_credentials < 0)
		return in_credentials;
	if (g_hash_table_contains(own, "aws_access_key_id")) {
		g_hash_table_remove(settings, "aws_secret_access_key");
		g_hash_table_remove(settings, "aws_session_token");
	}

	GHashTableIter iter;
	void *key, *value;
	for (g_hash_table_iter_init(&iter, own); g_hash_table_iter_next(&iter, &key, &value);)
		g_hash_table_insert(settings, g_strdup(key), g_strdup(value));

	/* In AWS's order a process comes after the credentials file's keys, and before the config file's. */
	if (g_hash_table_contains(own, "aws_access_key_id"))
		g_hash_table_remove(settings, "credential_process");

	if (!in_config && !in_credentials && !g_str_equal(name, "default"))
		return afs_fail(err, EINVAL,
				"there is no AWS profile %s: add [%s] to %s, or [profile %s] to %s", name,
				name, credentials, name, config);
	*ret = g_steal_pointer(&settings);
	return 0;
}

bool afs_aws_is_true(const char *text)
{
	return text && g_ascii_strcasecmp(text, "true") == 0;
}

const char *afs_aws_configured_endpoint(char **env, GHashTable *profile, const char *service)
{
	g_autofree char *upper = g_ascii_strup(service, -1);
	g_autofree char *variable = g_strconcat("AWS_ENDPOINT_URL_", upper, NULL);
	g_autofree char *setting = g_strconcat(service, ".endpoint_url", NULL);
	const char *ignore = afs_aws_getenv(env, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
	const char *from_env = afs_aws_getenv(env, variable) ?: afs_aws_getenv(env, "AWS_ENDPOINT_URL");

	if (afs_aws_is_true(ignore ?: g_hash_table_lookup(profile, "ignore_configured_endpoint_urls")))
		return NULL;
	return from_env ?: g_hash_table_lookup(profile, setting) ?: g_hash_table_lookup(profile, "endpoint_url");
}

char *afs_aws_own_endpoint(const char *service, const char *region)
{
	return g_strdup_printf("https://%s.%s.amazonaws.com%s", service, region,
			       g_str_has_prefix(region, "cn-") ? ".cn" : "");
}
