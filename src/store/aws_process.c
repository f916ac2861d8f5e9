/* credential_process. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/system.h"
#include "store/aws_keys.h"

#define DEADLINE_MS 30000
#define POLL_MS 20
#define MAX_OUTPUT_SIZE (64 * AFS_KIB)

/* A session of its own, so that its children can be stopped with it, and none of the daemon's signal state.
 */
static void prepare_child(G_GNUC_UNUSED void *arg)
{
	sigset_t none;

	setsid();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Reads until the process has exited and the pipe is empty: an agent that it started may keep the pipe open.
 */
static int collect(const struct afs_key_query *query, pid_t pid, int fd, GString *output, int *ret_status,
		   struct afs_error *err)
{
	int64_t start_ms = afs_system.monotonic_ms();
	struct pollfd readable = { .fd = fd, .events = POLLIN };

	for (bool has_exited = false;;) {
		char piece[4096];
		siginfo_t child = { 0 };

		if (poll(&readable, 1, has_exited ? 0 : POLL_MS) > 0) {
			ssize_t size = read(fd, piece, sizeof(piece));

			if (size > 0)
				g_string_append_len(output, piece, size);
			else if (size == 0)
				readable.fd = -1;
		} else if (has_exited) {
			return 0;
		}
		if (!has_exited && waitid(P_PID, (id_t)pid, &child, WEXITED | WNOHANG | WNOWAIT) < 0)
			return afs_fail(err, EACCES, "cannot wait for it: %s", g_strerror(errno));
		if (child.si_pid) {
			has_exited = true;
			*ret_status = child.si_status + (child.si_code == CLD_EXITED ? 0 : 128);
		}
		if (output->len > MAX_OUTPUT_SIZE)
			return afs_fail(err, EACCES, "it printed more than 64 KiB");
		if (*query->aborted)
			return afs_fail(err, ECANCELED, "stopped on request");
		if (afs_system.monotonic_ms() - start_ms > DEADLINE_MS)
			return afs_fail(err, EAGAIN, "it did not finish in %d s", DEADLINE_MS / 1000);
	}
}

int afs_aws_run_process(const struct afs_key_query *query, const char *command, const char *origin,
			struct afs_keys **ret, struct afs_error *err)
{
	g_auto(GStrv) words = NULL;
	g_autoptr(GError) error = NULL;
	g_autoptr(GString) output = g_string_new(NULL);
	AFS_AUTO_FD int fd = -1;
	pid_t pid = 0;
	int status = 0;

	if (!g_shell_parse_argv(command, NULL, &words, NULL))
		return afs_fail(err, EACCES, "%s is not a command; check its quotes", origin);
	if (strchr(words[0], '/')) {
		g_autofree char *given = words[0];

		words[0] = g_canonicalize_filename(given, query->directory);
	}

	/* It runs in /, as the first directory may now be our own mount. Its standard error may hold secrets.
	 */
	if (!g_spawn_async_with_pipes("/", words, query->env,
				      G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH_FROM_ENVP |
					      G_SPAWN_STDERR_TO_DEV_NULL | G_SPAWN_CLOEXEC_PIPES,
				      prepare_child, NULL, &pid, NULL, &fd, NULL, &error))
		return afs_fail(err, EACCES, "%s: %s", origin, error->message);

	int rc = collect(query, pid, fd, output, &status, err);
	if (rc < 0)
		kill(-pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	if (rc < 0)
		return afs_wrap(err, "%s", origin);
	if (status)
		return afs_fail(err, EACCES, "%s ended with status %d; run it by hand to see why", origin,
				status);
	return afs_aws_parse_json_keys(afs_bytes_at(output->str, output->len), true, origin, ret, err) ?: 1;
}
