#include "control/wire.h"
#include "sandbox/exec/internal.h"

/* The daemon keeps to the wait itself, unless it is stopped or stuck. */
#define SILENCE_MS 2000

struct afs_exec_commit {
	int fd;
	struct event *event;
	json_t *request; /* until the daemon has greeted */
	afs_exec_commit_done done;
	void *arg;
};

json_t *afs_exec_commit_failure(const char *reason)
{
	return json_pack("{s:b, s:o, s:n, s:n, s:n, s:[]}", "durable", false, "why_not_durable",
			 afs_json_text(reason), "commit", "store", "files_changed", "files");
}

static int converse(struct afs_exec_commit *commit, short what, json_t **ret_reply, struct afs_error *err)
{
	g_autoptr(json_t) message = NULL;

	if (commit->fd < 0)
		return afs_fail(err, ECONNREFUSED, "the mount's daemon has gone");
	if (what & EV_TIMEOUT)
		return afs_fail(err, ETIMEDOUT, "the mount's daemon did not answer in time");
	if (afs_control_receive(commit->fd, &message, err) < 0)
		return afs_wrap(err, "the mount's daemon did not finish");

	g_autoptr(json_t) request = g_steal_pointer(&commit->request);

	if (request)
		return afs_control_send(commit->fd, request, err);
	*ret_reply = g_steal_pointer(&message);
	return 0;
}

static void on_event(G_GNUC_UNUSED int fd, short what, void *arg)
{
	struct afs_exec_commit *commit = arg;
	g_autoptr(json_t) reply = NULL;
	struct afs_error err;
	int rc = converse(commit, what, &reply, &err);

	if (rc == 0 && !reply)
		return;

	g_autoptr(json_t) outcome =
		afs_exec_commit_failure(rc < 0 ? err.msg : afs_json_string(reply, "error"));

	json_object_update_existing(outcome, reply);
	event_del(commit->event);
	commit->done(commit->arg, outcome);
}

struct afs_exec_commit *afs_exec_commit_start(const struct afs_exec_config *config, const char *label,
					      int64_t wait_ms, afs_exec_commit_done done, void *arg)
{
	struct afs_exec_commit *commit = g_new(struct afs_exec_commit, 1);
	int fd = afs_control_socket(config->mount_control_dir, false);
	struct timeval limit = afs_timeval_of_ms(fd < 0 ? 0 : wait_ms + SILENCE_MS);

	*commit = (struct afs_exec_commit){
		.fd = fd,
		.event = event_new(config->base, MAX(fd, -1), fd < 0 ? 0 : EV_READ | EV_PERSIST, on_event,
				   commit),
		.request = json_pack("{s:s, s:s, s:I}", "command", "commit", "label", label, "wait_ms",
				     (json_int_t)wait_ms),
		.done = done,
		.arg = arg,
	};
	event_add(commit->event, &limit);
	return commit;
}

void afs_exec_commit_free(struct afs_exec_commit *commit)
{
	if (!commit)
		return;
	event_free(commit->event);
	afs_closep(&commit->fd);
	json_decref(commit->request);
	g_free(commit);
}
