#include "store/credentials.h"

#include "base/log.h"
#include "base/parallel.h"
#include "base/system.h"

#define RENEW_AHEAD_MS ((int64_t)15 * 60 * 1000)
/* Keep a source that is down, or whose keys keep being refused, from being asked at every request. */
#define MIN_PAUSE_MS 1000
#define MAX_PAUSE_MS 10000

struct afs_credentials {
	afs_key_source *const *sources;
	struct afs_key_query query;
	GMutex lock; /* guards the rest */
	GCond answered;
	struct afs_keys *keys;
	int64_t renew_ms;        /* when keys that expire are due to be replaced */
	int64_t reload_after_ms; /* monotonic */
	bool is_asking;
	uint64_t answers;
	struct afs_error failure; /* of the last answer; its code is 0 if that had keys */
	GThread *renewer;
};

int64_t afs_key_query_now_ms(const struct afs_key_query *query)
{
	return afs_wall_ms() + (query->clock_offset_ms ? *query->clock_offset_ms : 0);
}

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

static char **with_absolute_paths(char **given, const char *directory)
{
	static const char *const variables[] = { "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE" };
	char **env = g_strdupv(given);

	for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
		const char *path = g_environ_getenv(env, variables[i]);

		if (path && *path && *path != '~' && *path != '/') {
			g_autofree char *absolute = g_build_filename(directory, path, NULL);

			env = g_environ_setenv(env, variables[i], absolute, TRUE);
		}
	}
	return env;
}

struct afs_credentials *afs_credentials_new(afs_key_source *const *sources, const struct afs_key_query *query)
{
	struct afs_credentials *credentials = g_new0(struct afs_credentials, 1);

	credentials->sources = sources;
	credentials->query = *query;
	credentials->query.directory = g_get_current_dir();
	credentials->query.env = with_absolute_paths(query->env, credentials->query.directory);
	credentials->query.profile = g_strdup(query->profile);
	g_mutex_init(&credentials->lock);
	g_cond_init(&credentials->answered);
	return credentials;
}

void afs_credentials_free(struct afs_credentials *credentials)
{
	if (!credentials)
		return;
	g_clear_pointer(&credentials->renewer, g_thread_join);
	afs_keys_unref(credentials->keys);
	g_strfreev(credentials->query.env);
	g_free((char *)credentials->query.profile);
	g_free((char *)credentials->query.directory);
	g_cond_clear(&credentials->answered);
	g_mutex_clear(&credentials->lock);
	g_free(credentials);
}

/* NULL on failure. */
static struct afs_keys *search(const struct afs_credentials *credentials, struct afs_error *err)
{
	for (afs_key_source *const *source = credentials->sources; *source; source++) {
		struct afs_keys *keys = NULL;

		if ((*source)(&credentials->query, &keys, err) != 0)
			return keys;
	}
	afs_error_set(err, EACCES, 0,
		      "no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, put "
		      "aws_access_key_id and aws_secret_access_key in a profile in ~/.aws/credentials, "
		      "or on EC2 set instance_metadata=on");
	return NULL;
}

/* The caller has set is_asking, and does not hold the lock. A failure keeps the old keys: their file may be
 * half rewritten, or their service down for a while. Returns whether there are new ones. */
static bool ask(struct afs_credentials *credentials, struct afs_error *err)
{
	struct afs_keys *found = search(credentials, err);
	AFS_LOCKED(&credentials->lock);
	int64_t now_ms = afs_key_query_now_ms(&credentials->query);

	if (found) {
		afs_keys_unref(credentials->keys);
		credentials->keys = found;
	}

	int64_t left_ms = credentials->keys ? credentials->keys->expires_ms - now_ms : 0;
	int64_t pause_ms =
		found ? MAX(left_ms - RENEW_AHEAD_MS, left_ms / 2) : MIN(left_ms / 2, MAX_PAUSE_MS);

	credentials->renew_ms = now_ms + MAX(pause_ms, MIN_PAUSE_MS);
	credentials->failure = found ? (struct afs_error){ 0 } : *err;
	credentials->is_asking = false;
	credentials->answers++;
	g_cond_broadcast(&credentials->answered);
	return found != NULL;
}

static void *renew(void *credentials)
{
	struct afs_error err = { 0 };

	if (!ask(credentials, &err) && err.code != ECANCELED)
		afs_log("cannot renew the credentials yet: %s", err.msg);
	return NULL;
}

/* Asks, or shares the answer of whoever is asking. Called with the lock, which it lets go of meanwhile. */
static void await_answer(struct afs_credentials *credentials)
{
	struct afs_error err = { 0 };

	if (credentials->is_asking) {
		for (uint64_t before = credentials->answers; credentials->answers == before;)
			g_cond_wait(&credentials->answered, &credentials->lock);
		return;
	}
	credentials->is_asking = true;
	g_mutex_unlock(&credentials->lock);
	ask(credentials, &err);
	g_mutex_lock(&credentials->lock);
}

static void start_renewal(struct afs_credentials *credentials)
{
	if (!afs_system.threaded) {
		await_answer(credentials);
		return;
	}
	g_clear_pointer(&credentials->renewer, g_thread_join); /* it has answered */
	credentials->renewer = afs_thread_start("afs-credentials", renew, credentials);
	credentials->is_asking = true;
}

int afs_credentials_get(struct afs_credentials *credentials, struct afs_keys **ret, struct afs_error *err)
{
	AFS_LOCKED(&credentials->lock);
	int64_t now_ms = afs_key_query_now_ms(&credentials->query);
	const struct afs_keys *keys = credentials->keys;

	if (!keys || (keys->expires_ms && keys->expires_ms <= now_ms)) {
		/* New keys are used even if they look expired: this host's clock may be the one that is
		 * wrong. */
		await_answer(credentials);
		if (credentials->failure.code) {
			*err = credentials->failure;
			return afs_error_result(err);
		}
	} else if (keys->expires_ms && credentials->renew_ms <= now_ms && !credentials->is_asking) {
		start_renewal(credentials);
	}
	*ret = g_atomic_rc_box_acquire(credentials->keys);
	return 0;
}

bool afs_credentials_reload(struct afs_credentials *credentials, const struct afs_keys *refused)
{
	AFS_LOCKED(&credentials->lock);
	bool must_pause = refused->expires_ms && afs_system.monotonic_ms() < credentials->reload_after_ms;

	if (credentials->keys == refused && (credentials->is_asking || !must_pause)) {
		await_answer(credentials);
		credentials->reload_after_ms = afs_system.monotonic_ms() + MIN_PAUSE_MS;
	}

	const struct afs_keys *keys = credentials->keys;
	return !g_str_equal(keys->id, refused->id) || !g_str_equal(keys->secret, refused->secret) ||
	       g_strcmp0(keys->token, refused->token) != 0;
}

int64_t afs_credentials_expiry_ms(struct afs_credentials *credentials)
{
	AFS_LOCKED(&credentials->lock);

	return credentials->keys ? credentials->keys->expires_ms : 0;
}
