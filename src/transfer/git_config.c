#include "transfer/git_config.h"

#include "base/git_name.h"
#include "transfer/walk.h"

/* What may come before a key on its line, and is kept: a byte order mark and section headers. */
#define LEAD                                                                                                 \
	"(?<![^\\r])((?:\\xef\\xbb\\xbf)?+(?:[ \\t]*+\\[(?:[^\"\\]]|\"(?:[^\"\\\\]|\\\\.)*+\")*+\\])*+)[ "   \
	"\\t#;]*+"
#define SECRET_KEY "(?=[\\w-]*?(?:extraheader|token|secret|passw|pass\\b|api-?key))[\\w-]++[ \\t]*+="
/* A shell command, or a helper with arguments, may have the password in it. */
#define INLINE_HELPER "helper[ \\t]*+=[ \\t\"]*+(?:!|\\S++[ \\t]++\\S)"

static const struct {
	const char *pattern, *replacement;
} rules[] = {
	{ LEAD "(?:" SECRET_KEY "|" INLINE_HELPER ")[^\\r\\n]*+", "\\1" },
	/* Over HTTP a token can stand in for the user, but SSH needs its user. */
	{ "((?:http|ftp)s?://)[^/\\s]*@", "\\1" },
	{ "(://[^/:\\s]*+):[^/\\s]*@", "\\1@" },
	{ "(proxy[ \\t]*+=[ \\t\"]*+)[^/\\s]*@", "\\1" },
};

bool afs_path_is_git_config(const char *path)
{
	const char *name = strrchr(path, '/');

	if (!name ||
	    (g_ascii_strcasecmp(name, "/config") != 0 && g_ascii_strcasecmp(name, "/config.worktree") != 0))
		return false;
	return afs_path_has_git(path) || (name - path >= 4 && strncmp(name - 4, ".git", 4) == 0);
}

/* Copies a line and those that continue it, without the joints. Returns where the next starts. */
static const char *join_line(const char *text, GString *line)
{
	bool quoted = false, comment = false;

	g_string_truncate(line, 0);
	while (*text && *text != '\n') {
		if (*text == '\\' && !comment && (text[1] == '\n' || g_str_has_prefix(text + 1, "\r\n"))) {
			text = strchr(text, '\n') + 1;
			continue;
		}
		if (*text == '\\' && !comment && text[1])
			g_string_append_c(line, *text++);
		else if (*text == '"')
			quoted = !quoted;
		else if (!quoted && (*text == '#' || *text == ';'))
			comment = true;
		g_string_append_c(line, *text++);
	}
	if (*text)
		g_string_append_c(line, *text++);
	return text;
}

static char *clean_line(const GPtrArray *patterns, const char *line)
{
	char *clean = g_strdup(line);

	for (guint i = 0; clean && i < patterns->len; i++) {
		g_autofree char *before = clean;

		clean = g_regex_replace(patterns->pdata[i], before, -1, 0, rules[i].replacement, 0, NULL);
	}
	/* A line that is too much for the matcher cannot be vouched for. */
	return clean ?: g_strdup("");
}

char *afs_git_config_without_credentials(const char *text)
{
	g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref);
	g_autoptr(GString) line = g_string_new(NULL);
	GString *result = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
		g_ptr_array_add(patterns,
				g_regex_new(rules[i].pattern, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL));
	while (*text) {
		const char *next = join_line(text, line);
		g_autofree char *clean = clean_line(patterns, line->str);

		if (g_str_equal(clean, line->str))
			g_string_append_len(result, text, next - text);
		else if (clean[strspn(clean, "\r\n")])
			g_string_append(result, clean);
		text = next;
	}
	return g_string_free(result, FALSE);
}
