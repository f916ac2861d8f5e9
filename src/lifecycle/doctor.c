#include "lifecycle/doctor_checks.h"

static const struct check {
	const char *name;
	afs_check *run;
	const char *needs; /* an earlier check that must not have failed, or NULL */
} checks[] = {
	{ "access", afs_check_access, NULL },
	{ "conditional_writes", afs_check_conditional_writes, "access" },
	{ "clock", afs_check_clock, "access" },
	{ "versioning", afs_check_versioning, "access" },
	{ "expiry_rules", afs_check_expiry_rules, "access" },
};

static bool has_failed(const GArray *findings, const char *check)
{
	for (guint i = 0; i < findings->len; i++) {
		const struct afs_finding *finding = &g_array_index(findings, struct afs_finding, i);

		if (g_str_equal(finding->check, check))
			return finding->verdict == AFS_VERDICT_FAILED;
	}
	return false;
}

static void finding_clear(void *finding)
{
	g_free(((struct afs_finding *)finding)->message);
}

GArray *afs_doctor_run(const struct afs_doctor_config *config)
{
	GArray *findings = g_array_new(FALSE, FALSE, sizeof(struct afs_finding));

	g_array_set_clear_func(findings, finding_clear);
	for (const struct check *check = checks; check < checks + G_N_ELEMENTS(checks); check++) {
		GString *message = g_string_new(NULL);
		struct afs_finding finding = { .check = check->name };

		if (check->needs && has_failed(findings, check->needs))
			finding.verdict = AFS_VERDICT(SKIPPED, message, "needs %s", check->needs);
		else
			finding.verdict = check->run(config, message);
		finding.message = g_string_free(message, FALSE);
		g_array_append_val(findings, finding);
	}
	return findings;
}

const char *afs_verdict_name(enum afs_verdict verdict)
{
	static const char *const names[] = { "ok", "skipped", "warning", "failed" };

	return names[verdict];
}
