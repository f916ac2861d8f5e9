/* The start and end of each command that works on a session, or on the state directory. */
#include <stdlib.h>

#include "cli.h"

int open_host(struct afs_settings *settings, bool has_default, struct afs_host **ret, struct afs_error *err)
{
	struct afs_store *store = NULL;

	if (open_store(settings, has_default, &store, err) < 0)
		return afs_error_result(err);
	return afs_host_open(settings, store, ret, err);
}

int run_on_session(struct invocation *invocation, session_action action)
{
	AFS_AUTO(afs_host) *host = NULL;
	struct afs_ref_name ref;
	struct afs_error err;

	if (afs_ref_name_parse(invocation->operands->pdata[0], &ref, &err) < 0 ||
	    open_host(&invocation->settings, true, &host, &err) < 0 ||
	    action(invocation, host, &ref, &err) < 0)
		return report_failure(&err);
	return EXIT_SUCCESS;
}

int refuse_commit(const struct afs_ref_name *ref, struct afs_error *err)
{
	return ref->at ? afs_fail(err, EINVAL, "give the session alone, without @%s", ref->at) : 0;
}

int run_on_state(struct invocation *invocation, state_action action)
{
	struct afs_error err;

	if (afs_settings_complete(&invocation->settings, &err) < 0)
		return report_error(&err, EXIT_USAGE);

	int status = action(invocation, invocation->settings.state_dir, &err);

	return status < 0 ? report_error(&err, EXIT_FAILURE) : status;
}
