/* Commands have init's uid. Linux spares a first process their signals, but gVisor does not, and both let
 * them change its limits and its scheduling. So a filter, which every command inherits, refuses those calls.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/ioprio.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sandbox/init/init.h"

#if defined(__x86_64__)
#define OWN_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define OWN_ARCH AUDIT_ARCH_AARCH64
#else
#error "the sandbox needs x86-64 or AArch64"
#endif

#define FIRST_X32_CALL 0x40000000

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (value), 0, (count))
#define FAIL(code) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (code))
/* These look at an argument's low half, which is all that the kernel reads of an int. */
#define REFUSE(call, argument, value)                                                                        \
	LOAD(nr), UNLESS_EQUAL_SKIP(call, 3), LOAD(args[argument]), UNLESS_EQUAL_SKIP(value, 1), FAIL(EPERM)
#define REFUSE_SIGNAL_ON_IO(signal)                                                                          \
	LOAD(nr), UNLESS_EQUAL_SKIP(SYS_fcntl, 5), LOAD(args[1]), UNLESS_EQUAL_SKIP(F_SETSIG, 3),            \
		LOAD(args[2]), UNLESS_EQUAL_SKIP(signal, 1), FAIL(EPERM)

static struct sock_filter filter[] = {
	/* Other architectures number their calls differently. */
	LOAD(arch),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 1, 0),
	FAIL(ENOSYS),
	LOAD(nr),
	BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_X32_CALL, 0, 1),
	FAIL(ENOSYS),
	REFUSE(SYS_kill, 0, 1),
	REFUSE(SYS_tkill, 0, 1),
	REFUSE(SYS_tgkill, 0, 1),
	REFUSE(SYS_rt_sigqueueinfo, 0, 1),
	REFUSE(SYS_rt_tgsigqueueinfo, 0, 1),
	REFUSE(SYS_pidfd_open, 0, 1),
	REFUSE_SIGNAL_ON_IO(SIGKILL),
	REFUSE_SIGNAL_ON_IO(SIGSTOP),
	REFUSE(SYS_ptrace, 1, 1),
	REFUSE(SYS_prlimit64, 0, 1),
	REFUSE(SYS_sched_setaffinity, 0, 1),
	REFUSE(SYS_sched_setattr, 0, 1),
	REFUSE(SYS_sched_setparam, 0, 1),
	REFUSE(SYS_sched_setscheduler, 0, 1),
	REFUSE(SYS_setpriority, 0, PRIO_USER),
	REFUSE(SYS_setpriority, 1, 1),
	REFUSE(SYS_ioprio_set, 0, IOPRIO_WHO_USER),
	REFUSE(SYS_ioprio_set, 1, 1),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

/* Setting the tag's limit succeeds and does nothing, which is all that a program could have told anyway. */
static struct sock_filter tag_filter[] = {
	LOAD(nr),
	UNLESS_EQUAL_SKIP(SYS_setrlimit, 3),
	LOAD(args[0]),
	UNLESS_EQUAL_SKIP(RLIMIT_RSS, 9),
	FAIL(0),
	UNLESS_EQUAL_SKIP(SYS_prlimit64, 7),
	LOAD(args[1]),
	UNLESS_EQUAL_SKIP(RLIMIT_RSS, 5),
	/* With no new limit, in either half of the pointer, it only reads. */
	LOAD(args[2]),
	UNLESS_EQUAL_SKIP(0, 2),
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2]) + sizeof(uint32_t)),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
	FAIL(0),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

/* The only way out of a sandbox is a TCP port. The last two would make a socket, or take another command's.
 */
static struct sock_filter offline_filter[] = {
	REFUSE(SYS_socket, 0, AF_INET),
	REFUSE(SYS_socket, 0, AF_INET6),
	LOAD(nr),
	UNLESS_EQUAL_SKIP(SYS_io_uring_setup, 1),
	FAIL(ENOSYS),
	UNLESS_EQUAL_SKIP(SYS_pidfd_getfd, 1),
	FAIL(EPERM),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

int guard_go_offline(void)
{
	struct sock_fprog program = { sizeof(offline_filter) / sizeof(*offline_filter), offline_filter };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/* Tags count down from here, so that whoever reads the limit finds it ample. */
static rlim_t untagged_limit = (rlim_t)1 << 50;

int guard_set_tag(uint32_t tag)
{
	struct sock_fprog program = { sizeof(tag_filter) / sizeof(*tag_filter), tag_filter };
	struct rlimit limit = { untagged_limit - tag, untagged_limit - tag };

	return setrlimit(RLIMIT_RSS, &limit) ?: prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

bool guard_has_tag(pid_t pid, uint32_t tag)
{
	struct rlimit limit;

	return prlimit(pid, RLIMIT_RSS, NULL, &limit) == 0 && limit.rlim_max == untagged_limit - tag;
}

/* Opened while we are dumpable: afterwards the file is root's. */
static int oom_score_fd = -1;
static char own_oom_score[16];

static bool set_oom_score(const char *score)
{
	return pwrite(oom_score_fd, score, strlen(score), 0) > 0;
}

static bool open_oom_score(void)
{
	oom_score_fd = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
	return read(oom_score_fd, own_oom_score, sizeof(own_oom_score) - 1) > 0;
}

/* The child inherits the score. To set its own it would have to be dumpable, while it has our memory and so
 * other commands' variables. gVisor has one process on the host, and there the score changes nothing. */
pid_t guard_fork(void)
{
	set_oom_score("1000");

	pid_t pid = fork();
	int code = errno;

	if (pid != 0)
		set_oom_score(own_oom_score);
	errno = code;
	return pid;
}

int guard_init(void)
{
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };
	struct rlimit inherited;
	sigset_t all;

	if (getrlimit(RLIMIT_RSS, &inherited) == 0 && inherited.rlim_max < untagged_limit)
		untagged_limit = inherited.rlim_max;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	/* Commands must not inherit what our parent ignored. */
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	open_oom_score();
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -1;
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

void close_from(int first_fd)
{
	if (close_range((unsigned)first_fd, ~0U, 0) == 0)
		return;

	/* gVisor lacks that call. */
	DIR *dir = opendir("/proc/self/fd");

	if (!dir)
		_exit(EXIT_FAILURE);
	for (const struct dirent *entry; (entry = readdir(dir));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd >= first_fd && fd != dirfd(dir))
			close(fd);
	}
	closedir(dir);
}
