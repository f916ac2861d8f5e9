#include "base/system.h"
#include "lifecycle/doctor_checks.h"
#include "store/conditions.h"
#include "workspace/layout.h"

#define MAX_SKEW_S 30

static int note_listed(void *is_listed, G_GNUC_UNUSED const char *key,
		       G_GNUC_UNUSED const struct afs_object_info *info, G_GNUC_UNUSED struct afs_error *err)
{
	*(bool *)is_listed = true;
	return 0;
}

/* The object holds its own key. */
static int read_back(struct afs_store *store, const char *key, struct afs_error *err)
{
	g_autoptr(GBytes) stored = NULL;
	bool is_listed = false;

	if (afs_store_get(store, key, &(struct afs_get){ 0 }, &stored, NULL, err) < 0 ||
	    afs_store_list(store,
			   &(struct afs_list){ .prefix = key, .visit = note_listed, .arg = &is_listed },
			   err) < 0)
		return afs_error_result(err);
	if (afs_bytes_compare(afs_bytes_of(stored), afs_bytes_of_text(key)) != 0)
		return afs_fail(err, EPROTO, "an object reads back with other bytes than were written");
	return is_listed ? 0
			 : afs_fail(err, EPROTO,
				    "a new object is not listed at once, so a mount could miss a commit");
}

enum afs_verdict afs_check_access(const struct afs_doctor_config *config, GString *message)
{
	g_autofree char *key = afs_new_probe_key();
	struct afs_error err, removal;

	if (afs_store_put(config->store, key, afs_bytes_of_text(key), &(struct afs_put){ 0 }, NULL, &err) < 0)
		return AFS_VERDICT(FAILED, message, "%s", err.msg);

	int rc = read_back(config->store, key, &err);
	if (afs_store_remove_key(config->store, key, &removal) < 0 || rc < 0)
		return AFS_VERDICT(FAILED, message, "%s", rc < 0 ? err.msg : removal.msg);
	return AFS_VERDICT(OK, message, "wrote, read, listed and removed an object");
}

enum afs_verdict afs_check_conditional_writes(const struct afs_doctor_config *config, GString *message)
{
	enum afs_conditions enforced;
	struct afs_error err;

	if (afs_store_probe_conditions(config->store, &enforced, &err) < 0)
		return AFS_VERDICT(FAILED, message, "%s", err.msg);
	if (enforced == AFS_CONDITIONS_NONE && config->single_writer)
		return AFS_VERDICT(WARNING, message,
				   "create-only writes are not enforced, so nothing stops a second writer");
	if (enforced == AFS_CONDITIONS_NONE)
		return AFS_VERDICT(
			FAILED, message,
			"create-only writes are not enforced, so two writers could overwrite each other: use "
			"another store, or set single_writer if only one process will ever write each "
			"session");
	if (enforced == AFS_CONDITIONS_CREATE_ONLY)
		return AFS_VERDICT(
			WARNING, message,
			"create-only writes are enforced, which keeps sessions safe, but If-Match is not: a "
			"displaced writer may learn of it only when it next saves");
	return AFS_VERDICT(OK, message, "create-only and If-Match writes are enforced");
}

enum afs_verdict afs_check_clock(const struct afs_doctor_config *config, GString *message)
{
	long long ahead_s = (afs_wall_ms() - afs_store_now_ms(config->store)) / 1000;

	if (ABS(ahead_s) <= MAX_SKEW_S)
		return AFS_VERDICT(OK, message, "this host and the store agree within %d s", MAX_SKEW_S);
	return AFS_VERDICT(
		WARNING, message,
		"this host is %lld s %s the store; requests adapt, but files get this host's times",
		ABS(ahead_s), ahead_s > 0 ? "ahead of" : "behind");
}

static bool expires_all_old_versions(struct afs_store *store)
{
	g_autoptr(GArray) rules = NULL;
	struct afs_error ignored; /* the check of the rules reports it */

	if (afs_store_read_rules(store, &rules, &ignored) < 0)
		return false;
	for (guint i = 0; i < rules->len; i++) {
		const struct afs_bucket_rule *rule = &g_array_index(rules, struct afs_bucket_rule, i);

		if (rule->expires_old_versions && !rule->needs_tag &&
		    g_str_has_prefix(AFS_OWN_PREFIX, rule->prefix))
			return true;
	}
	return false;
}

enum afs_verdict afs_check_versioning(const struct afs_doctor_config *config, GString *message)
{
	struct afs_error err;
	int is_versioned = afs_store_is_versioned(config->store, &err);

	if (is_versioned < 0)
		return AFS_VERDICT(WARNING, message, "not checked: %s", err.msg);
	if (!is_versioned)
		return AFS_VERDICT(OK, message, "off");
	if (expires_all_old_versions(config->store))
		return AFS_VERDICT(OK, message, "old versions are kept until a rule expires them");
	return AFS_VERDICT(WARNING, message,
			   "deleted data stays in the bucket, and is billed: add a rule that expires "
			   "noncurrent versions");
}

/* The first class that the rule moves objects to whose reads need a restore, or NULL. */
static const char *archive_class(const struct afs_bucket_rule *rule)
{
	static const char *const archives[] = { "glacier",     "deep_archive",    "archive",
						"coldarchive", "deepcoldarchive", NULL };

	for (char **name = rule->classes; *name; name++) {
		g_autofree char *lower = g_ascii_strdown(*name, -1);

		if (g_strv_contains(archives, lower))
			return *name;
	}
	return NULL;
}

enum afs_verdict afs_check_expiry_rules(const struct afs_doctor_config *config, GString *message)
{
	enum afs_verdict verdict = AFS_VERDICT_OK;
	g_autoptr(GArray) rules = NULL;
	struct afs_error err;

	if (afs_store_read_rules(config->store, &rules, &err) < 0)
		return AFS_VERDICT(WARNING, message, "not checked: %s", err.msg);
	for (guint i = 0; i < rules->len; i++) {
		const struct afs_bucket_rule *rule = &g_array_index(rules, struct afs_bucket_rule, i);
		const char *archive = archive_class(rule);
		bool hits_sessions = g_str_has_prefix(AFS_OWN_PREFIX, rule->prefix) ||
				     g_str_has_prefix(rule->prefix, AFS_OWN_PREFIX);
		const char *what = hits_sessions ? "objects that live sessions need" : "plain objects";

		if (rule->needs_tag || (!rule->expires_objects && !archive))
			continue;
		if (rule->expires_objects)
			g_string_append_printf(message, "rule '%s' deletes %s; ", rule->id, what);
		else
			g_string_append_printf(message,
					       "rule '%s' moves %s to %s, where reads need a restore; ",
					       rule->id, what, archive);
		verdict = MAX(verdict, hits_sessions ? AFS_VERDICT_FAILED : AFS_VERDICT_WARNING);
	}
	if (verdict == AFS_VERDICT_OK)
		return AFS_VERDICT(OK, message, "no rule deletes or archives the store's objects");
	g_string_append(message, "keep such rules to prefixes outside the store");
	return verdict;
}
