#include <stdlib.h>

#include "cli.h"
#include "sandbox/doctor_host.h"

static void print_as_json(const struct afs_store *store, const GArray *findings, bool is_fit)
{
	json_t *list = json_array();
	g_autoptr(json_t) report = json_pack("{s:o, s:b, s:o}", "store", afs_json_text(store->url), "ok",
					     is_fit, "checks", list);

	for (guint i = 0; i < findings->len; i++) {
		const struct afs_finding *finding = &g_array_index(findings, struct afs_finding, i);

		json_array_append_new(list, json_pack("{s:s, s:s, s:o}", "name", finding->check, "status",
						      afs_verdict_name(finding->verdict), "message",
						      afs_json_text(finding->message)));
	}
	print_json(report);
}

static void print_as_text(const struct afs_store *store, const GArray *findings)
{
	print_line("Store %s", store->url);
	for (guint i = 0; i < findings->len; i++) {
		const struct afs_finding *finding = &g_array_index(findings, struct afs_finding, i);

		print_line("%-7s  %-18s  %s", afs_verdict_name(finding->verdict), finding->check,
			   finding->message);
	}
}

static int run(struct invocation *invocation)
{
	AFS_AUTO(afs_store) *store = NULL;
	struct afs_error err;
	bool is_fit = true;

	if (open_store(&invocation->settings, true, &store, &err) < 0)
		return report_failure(&err);

	const struct afs_doctor_config config = { .store = store,
						  .single_writer = invocation->settings.single_writer };
	g_autoptr(GArray) findings = afs_doctor_run(&config);

	afs_doctor_check_host(&invocation->settings, findings);
	for (guint i = 0; i < findings->len; i++)
		is_fit &= g_array_index(findings, struct afs_finding, i).verdict != AFS_VERDICT_FAILED;
	if (invocation->json)
		print_as_json(store, findings, is_fit);
	else
		print_as_text(store, findings);
	return is_fit ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command doctor_command = {
	.name = "doctor",
	.operands = "",
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "Check that the store and this host are fit for sessions and sandboxes",
	.run = run,
};
