/* Takes the request, claims the sandbox's name, and outlives the supervisor. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/system.h"
#include "control/wire.h"
#include "sandbox/registry.h"
#include "sandbox/supervisor.h"
#include "sandbox/supervisor_internal.h"

static int take_request(struct afs_supervisor *sup, struct afs_error *err)
{
	g_autoptr(json_t) request = NULL;

	if (afs_control_receive(sup->caller_fd, &request, err) < 0)
		return afs_error_result(err);
	sup->spec = afs_spec_from_json(json_object_get(request, "spec"));
	sup->tethered = json_is_true(json_object_get(request, "tethered"));
	if (!sup->spec->id || !sup->spec->state_dir || !sup->spec->store)
		return afs_fail(err, EINVAL, "the request is incomplete");
	sup->dir = afs_sandbox_dir(sup->spec->state_dir, sup->spec->id);
	return 0;
}

/* The session's log, which its mount daemon shares. */
static int open_log(const struct afs_spec *spec, struct afs_error *err)
{
	AFS_AUTO_FD int fd = afs_sandbox_log_open(spec, err);

	if (fd < 0)
		return fd;
	return dup2(fd, STDERR_FILENO) < 0 ? afs_fail_errno(err, "use the session's log") : 0;
}

static void release(const struct afs_supervisor *sup)
{
	struct afs_error err;

	if (sup->dir_fd >= 0 && afs_registry_release(sup->dir, sup->dir_fd, &err) < 0)
		afs_log("sandbox %s: %s", sup->spec->id, err.msg);
}

/* Orphans come to us, so that none is left a zombie where process 1 does not reap. */
static void keep_watch(struct afs_supervisor *sup, pid_t supervisor)
{
	int status = 0;

	close(g_steal_fd(&sup->caller_fd));
	if (chdir("/") < 0)
		afs_log("chdir /: %s", g_strerror(errno));
	for (pid_t pid; (pid = TEMP_FAILURE_RETRY(wait(&status))) > 0;) {
		if (pid != supervisor)
			continue;
		if (WIFSIGNALED(status))
			afs_log("sandbox %s ends: its supervisor was killed (%s)", sup->spec->id,
				g_strsignal(WTERMSIG(status)));
		release(sup);
		close(g_steal_fd(&sup->dir_fd));
	}
}

static int divide(struct afs_supervisor *sup, struct afs_error *err)
{
	pid_t warden = getpid();

	prctl(PR_SET_CHILD_SUBREAPER, 1);

	pid_t supervisor = fork();

	if (supervisor < 0)
		return afs_fail_errno(err, "start the supervisor");
	if (supervisor > 0) {
		prctl(PR_SET_NAME, "agentfs-warden");
		keep_watch(sup, supervisor);
		return 0;
	}
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != warden)
		return afs_fail(err, ECANCELED, "the sandbox's warden was killed");
	return afs_supervisor_run(sup, err);
}

/* Whatever the caller ignored or blocked must not reach the children. */
static void reset_process(void)
{
	sigset_t none;

	setsid();
	umask(022);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	for (int number = 1; number < NSIG; number++)
		signal(number, number == SIGPIPE ? SIG_IGN : SIG_DFL);
}

int afs_supervise(int caller_fd)
{
	struct afs_supervisor sup = { .caller_fd = caller_fd,
				      .dir_fd = -1,
				      .stage = AFS_STAGE_UNUSED,
				      .created_ms = afs_wall_ms(),
				      .started_ms = afs_system.monotonic_ms() };
	struct afs_error err;

	reset_process();

	int rc = take_request(&sup, &err) ?: afs_registry_claim(sup.spec, &sup.dir_fd, &err) ?: open_log(sup.spec, &err)
		 ?: afs_stage_enter(&sup.stage, sup.spec, &err) ?: divide(&sup, &err);

	/* Before the answer, so that the caller may try again at once. */
	release(&sup);
	if (rc < 0) {
		g_autoptr(json_t) refusal = afs_control_refusal(&err);

		afs_control_send(sup.caller_fd, refusal, &err);
	}
	afs_stage_clear(&sup.stage);
	afs_spec_free(sup.spec);
	g_free(sup.dir);
	return rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
