#include "protocol/pin.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "host/edits.h"
#include "sandbox/spec.h"

static int ask_writer(const struct afs_host *host, const char *session, const char *version, bool replace,
		      char **ret, struct afs_error *err)
{
	g_autoptr(json_t) request =
		json_pack("{s:s, s:s*, s:b}", "edit", "protocol", "version", version, "replace", replace);
	g_autoptr(json_t) reply = NULL;

	if (afs_host_edit(host, session, false, request, &reply, err) < 0)
		return afs_error_result(err);
	*ret = g_strdup(afs_json_string(reply, "protocol_version"));
	return 0;
}

int afs_pin_get(const struct afs_host *host, const char *session, bool is_running, char **ret,
		struct afs_error *err)
{
	AFS_AUTO(afs_workspace) *ws = NULL;
	struct afs_call call = { .may_wait = true };
	struct afs_ref_name ref;

	if (is_running)
		return ask_writer(host, session, NULL, false, ret, err);
	if (afs_ref_name_parse(session, &ref, err) < 0 || afs_host_read(host, &ref, &ws, err) < 0)
		return afs_error_result(err);

	int rc = afs_protocol_note_get(ws, &call, ret);

	return afs_call_result(&call, rc, err);
}

int afs_pin_offer(const struct afs_host *host, const char *session, const char *version, char **ret,
		  struct afs_error *err)
{
	return ask_writer(host, session, version, false, ret, err);
}

int afs_pin_move(const struct afs_host *host, const char *session, const char *version, struct afs_error *err)
{
	g_autofree char *dir = afs_sandbox_dir(host->settings->state_dir, session);
	g_autofree char *pinned = NULL;
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT } };

	if (ask_writer(host, session, version, true, &pinned, err) < 0)
		return afs_error_result(err);
	/* The kernel's own "now" is too coarse to tell two changes apart. */
	clock_gettime(CLOCK_REALTIME, &times[1]);
	if (utimensat(AT_FDCWD, dir, times, 0) < 0 && errno != ENOENT)
		return afs_fail_errno(err, "the pin has moved, but running servers cannot be told through %s",
				      dir);
	return 0;
}
