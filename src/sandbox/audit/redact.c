#include "sandbox/audit/redact.h"

#include <stdbool.h>

#define LOOKAHEAD_BYTES 8192
#define SECRET_BYTES_MIN 4 /* a shorter value is a switch, and would match all over */
#define SECRETS_MAX 1024

/* The end of a name that labels a secret. */
#define LABEL                                                                                                \
	"(?i:secret|token|passw(?:or)?d|passphrase|credentials?|cookie|[_-](?:pass|pwd|pat|auth)|"           \
	"(?:api|access|secret|private|account|signing|encryption)[_-]?key|_key|signature)(?i:[_-]?(?:id|"    \
	"base|value))?"
/* To the closing quote, or else to the end of the word; but a command substitution must stay in sight. */
#define UNTIL(ends) "\\K(?:[^`$\\n" ends "]++|\\$(?!\\())++"
#define VALUE "(?:\\\\?\"" UNTIL("\"") "|'(?!\\\\')\\K[^'\\n]+|" UNTIL("\\s\"'&;") ")"

/* Each matches the secret alone: \K drops what led up to it. */
static const char *const key_shapes[] = {
	"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----\\K(?s:.*?)(?=-----END|\\z)",
	"\\b(?:AKIA|ASIA)[A-Z0-9]{16}",
	"\\b(?:gh[pousr]_|github_pat_|glpat-|npm_|pypi-|hf_|xox[a-z]-|sk-|[sr]k_(?:live|test)_|AIza|ya29\\.)"
	"(?=[a-z_-]{0,64}[A-Z0-9]|[a-z]{20})[\\w-]{16,}",
	"(?<![\\w-])eyJ[\\w-]{8,}+\\.[\\w-]++\\.[\\w-]*",
	"://[^\\s/:@]*+:\\K[^\\s/]+(?=@)",
	"://\\K[\\w-]{20,}+(?=@)",
	"(?i:(?:api|access|secret|account)[_-]?key|session_?token)[\"']?[ \\t]*+[:=][ "
	"\\t]*+[\"']?\\K[\\w/+=-]{16,}+"
	"(?=[\\s\"',;&]|\\z)",
};

/* These go by what leads up to a value alone, and so take in harmless text too. */
static const char *const labelled_shapes[] = {
	"(?i:authorization[\"']?[ \\t]*+[:=][ \\t]*+[\"']?(?:(?:basic|bearer|token) +)?|\\bbearer "
	"+)\\K[^\\s\"']+",
	LABEL "\\\\?[\"']?[ \\t]*+[:=][ \\t]*+" VALUE,
	"(?<![\\w-])--[\\w-]{0,40}?" LABEL " ++(?!-)" VALUE,
	"\\s(?:-u|--user)[ =]?[\"']?[^\\s:]{1,128}+:\\K[^\\s\"']+",
};

struct afs_redactor {
	GRegex *keys, *shapes, *label; /* shapes has both kinds */
	GQueue secrets;                /* the most recently learnt first */
};

static GRegex *compile(const char *pattern)
{
	return g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
}

struct afs_redactor *afs_redactor_new(void)
{
	struct afs_redactor *redactor = g_new0(struct afs_redactor, 1);
	g_autoptr(GString) any = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(key_shapes); i++)
		g_string_append_printf(any, "%s%s", i ? "|" : "", key_shapes[i]);
	redactor->keys = compile(any->str);
	/* First, since a label may cover more than the key after it. */
	for (size_t i = G_N_ELEMENTS(labelled_shapes); i-- > 0;)
		g_string_prepend(g_string_prepend_c(any, '|'), labelled_shapes[i]);
	redactor->shapes = compile(any->str);
	redactor->label = compile(LABEL "(?![A-Za-z])");
	return redactor;
}

static void remember(GQueue *secrets, const char *secret)
{
	if (strlen(secret) < SECRET_BYTES_MIN)
		return;

	GList *known = g_queue_find_custom(secrets, secret, (GCompareFunc)strcmp);

	if (known) {
		g_queue_unlink(secrets, known);
		g_queue_push_head_link(secrets, known);
		return;
	}
	g_queue_push_head(secrets, g_strndup(secret, LOOKAHEAD_BYTES / 2));
	if (secrets->length > SECRETS_MAX)
		g_free(g_queue_pop_tail(secrets));
}

static void remember_shapes(const struct afs_redactor *redactor, GQueue *secrets, const char *text)
{
	g_autoptr(GMatchInfo) match = NULL;

	for (g_regex_match(redactor->shapes, text, 0, &match); g_match_info_matches(match);
	     g_match_info_next(match, NULL)) {
		g_autofree char *secret = g_match_info_fetch(match, 0);

		remember(secrets, secret);
	}
}

void afs_redactor_learn(struct afs_redactor *redactor, const char *name, const char *value)
{
	g_autofree char *word = g_strconcat("_", name, NULL);

	if (g_regex_match(redactor->label, word, 0, NULL))
		remember(&redactor->secrets, value);
	remember_shapes(redactor, &redactor->secrets, value);
}

static void flag_each(const GQueue *secrets, const char *text, size_t size, bool *is_secret)
{
	for (const GList *secret = secrets->head; secret; secret = secret->next) {
		size_t length = strlen(secret->data);

		for (const char *at = text;
		     (at = memmem(at, size - (size_t)(at - text), secret->data, length)); at += length)
			memset(is_secret + (at - text), true, length);
	}
}

/* A flag for each byte of text, so that secrets may overlap. */
static bool *find_secrets(const struct afs_redactor *redactor, const GRegex *shapes, const char *source,
			  const char *text, size_t size)
{
	bool *is_secret = g_new0(bool, size);
	g_autoptr(GMatchInfo) match = NULL;
	GQueue passing = G_QUEUE_INIT;
	int from, to;

	if (source)
		remember_shapes(redactor, &passing, source);
	flag_each(&passing, text, size, is_secret);
	g_queue_clear_full(&passing, g_free);
	flag_each(&redactor->secrets, text, size, is_secret);
	for (g_regex_match_full(shapes, text, (gssize)size, 0, 0, &match, NULL);
	     g_match_info_matches(match) && g_match_info_fetch_pos(match, 0, &from, &to);
	     g_match_info_next(match, NULL))
		memset(is_secret + from, true, (size_t)(to - from));
	return is_secret;
}

bool *afs_redactor_find_keys(const struct afs_redactor *redactor, const char *text, size_t size)
{
	return find_secrets(redactor, redactor->keys, NULL, text, size);
}

char *afs_redact(const struct afs_redactor *redactor, const char *source, struct afs_bytes text, size_t limit)
{
	if (!text.size)
		return g_strdup("");

	const char *data = (const char *)text.data;
	g_autofree bool *is_secret = find_secrets(redactor, redactor->shapes, source, data,
						  MIN(text.size, limit + LOOKAHEAD_BYTES));
	g_autoptr(GString) kept = g_string_new(NULL);

	for (size_t i = 0; i < MIN(text.size, limit); i++)
		if (!is_secret[i])
			g_string_append_c(kept, data[i]);
		else if (!i || !is_secret[i - 1])
			g_string_append(kept, "[REDACTED]");

	char *valid = g_utf8_make_valid(kept->str, (gssize)kept->len);

	if (strlen(valid) > limit)
		*g_utf8_find_prev_char(valid, valid + limit + 1) = '\0';
	return valid;
}

void afs_redactor_free(struct afs_redactor *redactor)
{
	if (!redactor)
		return;
	g_regex_unref(redactor->keys);
	g_regex_unref(redactor->shapes);
	g_regex_unref(redactor->label);
	g_queue_clear_full(&redactor->secrets, g_free);
	g_free(redactor);
}
