/* A list of what is refused: the runtime compiles it at every start, and a list of what is allowed would be
 * several times as long. */
#include "sandbox/root/seccomp.h"

#include <errno.h>
#include <glib.h>
#include <linux/netlink.h>
#include <sched.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static const char refused[] =
	"mount umount2 pivot_root chroot fsopen fsconfig fsmount fspick move_mount open_tree mount_setattr "
	"setns bpf perf_event_open userfaultfd add_key keyctl request_key open_by_handle_at fanotify_init "
	"init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct syslog "
	"quotactl iopl ioperm modify_ldt";

/* Programs fall back from these when the kernel seems to lack them. clone3 hides its flags from a filter. */
static const char absent[] = "clone3 io_uring_setup io_uring_enter io_uring_register";

static json_t *add_rule(json_t *rules, const char *calls, int code)
{
	g_auto(GStrv) names = g_strsplit(calls, " ", -1);
	json_t *list = json_array();
	json_t *rule =
		json_pack("{s:o, s:s, s:i}", "names", list, "action", "SCMP_ACT_ERRNO", "errnoRet", code);

	for (char **name = names; *name; name++)
		json_array_append_new(list, json_string(*name));
	json_array_append_new(rules, rule);
	return rule;
}

static json_t *masked(int argument, uint32_t mask, uint32_t value)
{
	return json_pack("{s:i, s:s, s:I, s:I}", "index", argument, "op", "SCMP_CMP_MASKED_EQ", "value",
			 (json_int_t)mask, "valueTwo", (json_int_t)value);
}

/* The kernel ignores the upper half of an int, so the filter must too. */
static json_t *equal(int argument, uint32_t value)
{
	return masked(argument, UINT32_MAX, value);
}

static void refuse_if(json_t *rules, const char *calls, int code, json_t *first, json_t *second)
{
	json_object_set_new(add_rule(rules, calls, code), "args", json_pack("[o, o*]", first, second));
}

json_t *afs_seccomp_profile(bool gvisor)
{
	json_t *rules = json_array();

	add_rule(rules, refused, EPERM);
	/* gVisor turns every refusal into EPERM, after which no thread could be started. */
	if (!gvisor)
		add_rule(rules, absent, ENOSYS);
	/* Every other kind of namespace needs a capability, which only this kind would give. */
	refuse_if(rules, "clone unshare", EPERM, masked(0, CLONE_NEWUSER, CLONE_NEWUSER), NULL);
	refuse_if(rules, "ioctl", EPERM, equal(1, TIOCSTI), NULL);
	refuse_if(rules, "ioctl", EPERM, equal(1, TIOCLINUX), NULL);
	/* Families above netlink, vsock and the kernel's ciphers among them. */
	refuse_if(rules, "socket socketpair", EAFNOSUPPORT,
		  json_pack("{s:i, s:s, s:i}", "index", 0, "op", "SCMP_CMP_GT", "value", AF_NETLINK), NULL);
	refuse_if(rules, "socket", EPROTONOSUPPORT, equal(0, AF_NETLINK), equal(2, NETLINK_NETFILTER));
	/* With no "architectures", a call by any convention but the native one kills its thread. */
	return json_pack("{s:s, s:o}", "defaultAction", "SCMP_ACT_ALLOW", "syscalls", rules);
}
