#include "store/credentials.h"

#include "base/system.h"

#define REFRESH_AHEAD_MS ((int64_t)15 * 60 * 1000)
/* Keeps a source that is down, or that only has short-lived keys, from being asked at every request. */
#define REFRESH_INTERVAL_MS 10000

struct afs_credentials {
	afs_key_source *const *sources;
	char **env;
	char *profile;
	GMutex lock;
	struct afs_keys *keys; /* lock */
	int64_t asked_ms;      /* lock */
};

static void keys_clear(void *box)
{
	struct afs_keys *keys = box;

	g_free(keys->id);
	g_free(keys->secret);
	g_free(keys->token);
	g_free(keys->origin);
}

void afs_keys_unref(struct afs_keys *keys)
{
	if (keys)
		g_atomic_rc_box_release_full(keys, keys_clear);
}

/* A secret that was piped into a variable often ends in a newline, and one from a file may have quotes. */
static char *trimmed(const char *text)
{
	g_autofree char *copy = g_strstrip(g_strdup(text ?: ""));
	size_t length = strlen(copy);

	if (length >= 2 && strchr("\"'", *copy) && copy[length - 1] == *copy)
		return length > 2 ? g_strndup(copy + 1, length - 2) : NULL;
	return *copy ? g_steal_pointer(&copy) : NULL;
}

static bool is_one_word(const char *text)
{
	while (g_ascii_isgraph(*text))
		text++;
	return !*text;
}

int afs_keys_new(const struct afs_keys *parts, struct afs_keys **ret, struct afs_error *err)
{
	AFS_AUTO(afs_keys) *keys = g_atomic_rc_box_new0(struct afs_keys);

	*keys = (struct afs_keys){ trimmed(parts->id), trimmed(parts->secret), trimmed(parts->token),
				   g_strdup(parts->origin), parts->expires_ms };
	if (!keys->id || !keys->secret)
		return afs_fail(err, EACCES, "the %s is missing from %s: set both the id and the secret",
				keys->id ? "secret access key" : "access key id", parts->origin);
	if (!is_one_word(keys->id) || !is_one_word(keys->token ?: ""))
		return afs_fail(
			err, EACCES,
			"the access key id or session token from %s has a space or a character that is not "
			"printable ASCII: copy it again",
			parts->origin);
	*ret = g_steal_pointer(&keys);
	return 0;
}

struct afs_credentials *afs_credentials_new(afs_key_source *const *sources, const struct afs_key_query *query)
{
	struct afs_credentials *credentials = g_new0(struct afs_credentials, 1);

	credentials->sources = sources;
	credentials->env = g_strdupv(query->env);
	credentials->profile = g_strdup(query->profile);
	g_mutex_init(&credentials->lock);
	return credentials;
}

void afs_credentials_free(struct afs_credentials *credentials)
{
	if (!credentials)
		return;
	afs_keys_unref(credentials->keys);
	g_strfreev(credentials->env);
	g_free(credentials->profile);
	g_mutex_clear(&credentials->lock);
	g_free(credentials);
}

/* Keeps the old keys on failure: their file may be half rewritten. */
static int ask_sources(struct afs_credentials *credentials, struct afs_error *err)
{
	const struct afs_key_query query = { credentials->env, credentials->profile };

	credentials->asked_ms = afs_wall_ms();
	for (afs_key_source *const *source = credentials->sources; *source; source++) {
		struct afs_keys *keys = NULL;
		int found = (*source)(&query, &keys, err);

		if (found < 0)
			return found;
		if (found) {
			afs_keys_unref(credentials->keys);
			credentials->keys = keys;
			return 0;
		}
	}
	return afs_fail(err, EACCES,
			"no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put "
			"aws_access_key_id and aws_secret_access_key in a profile in ~/.aws/credentials");
}

static bool lasts_until(const struct afs_keys *keys, int64_t time_ms)
{
	return keys && (!keys->expires_ms || keys->expires_ms > time_ms);
}

int afs_credentials_get(struct afs_credentials *credentials, struct afs_keys **ret, struct afs_error *err)
{
	AFS_LOCKED(&credentials->lock);
	int64_t now_ms = afs_wall_ms();
	bool is_usable = lasts_until(credentials->keys, now_ms);
	bool is_due = !lasts_until(credentials->keys, now_ms + REFRESH_AHEAD_MS) &&
		      now_ms - credentials->asked_ms >= REFRESH_INTERVAL_MS;

	if ((!is_usable || is_due) && ask_sources(credentials, err) < 0 && !is_usable)
		return afs_error_result(err);
	*ret = g_atomic_rc_box_acquire(credentials->keys);
	return 0;
}

bool afs_credentials_reload(struct afs_credentials *credentials, const struct afs_keys *refused)
{
	AFS_LOCKED(&credentials->lock);
	struct afs_error ignored;

	if (credentials->keys == refused && ask_sources(credentials, &ignored) < 0)
		return false;

	const struct afs_keys *keys = credentials->keys;
	return !g_str_equal(keys->id, refused->id) || !g_str_equal(keys->secret, refused->secret) ||
	       g_strcmp0(keys->token, refused->token) != 0;
}

int64_t afs_credentials_expiry_ms(struct afs_credentials *credentials)
{
	AFS_LOCKED(&credentials->lock);

	return credentials->keys ? credentials->keys->expires_ms : 0;
}
