/* A node's daemon. It keeps nothing that it cannot read again from the pods' directories. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/log.h"
#include "base/system.h"
#include "sandbox/pod/sidecar.h"
#include "sandbox/pod/volume.h"

#define POLL_MS 100
#define RETRY_MS 2000
#define REQUEST_WAIT_S 120
#define UNUSED_KEEP_S (24 * 3600)

struct pod {
	pid_t pid; /* of its sidecar, or 0 */
	int64_t due_ms;
};

static bool is_older(const char *path, time_t seconds)
{
	struct stat st;

	return lstat(path, &st) == 0 && st.st_mtime < afs_wall_ms() / 1000 - seconds;
}

static bool was_written_long_ago(const char *volume, const char *name)
{
	g_autofree char *path = afs_pod_path(volume, name);

	return is_older(path, AFS_POD_START_S);
}

/* Kubernetes leaves a hostPath behind. Init is there if a sidecar ever served the pod. */
static bool is_abandoned(const char *volume)
{
	if (!afs_pod_has(volume, AFS_POD_REQUEST))
		return false;
	return was_written_long_ago(volume,
				    afs_pod_has(volume, AFS_POD_INIT) ? AFS_POD_ENDED : AFS_POD_REQUEST);
}

static bool needs_sidecar(const char *volume)
{
	struct afs_error err;

	if (is_older(volume, UNUSED_KEEP_S) && rmdir(volume) == 0)
		return false;
	if (!is_abandoned(volume))
		return afs_pod_has(volume, AFS_POD_REQUEST) && !afs_pod_has(volume, AFS_POD_ENDED);
	if (afs_pod_volume_clear(volume, &err) == 0)
		afs_remove_tree(volume);
	return false;
}

/* Returns whether all that ended had saved everything. */
static bool reap(GHashTable *pods, int flags)
{
	g_autoptr(GList) all = g_hash_table_get_values(pods);
	bool saved = true;
	int status = 0;

	for (pid_t pid; (pid = waitpid(-1, &status, flags)) > 0;)
		for (GList *link = all; link; link = link->next) {
			struct pod *pod = link->data;

			if (pod->pid != pid)
				continue;
			*pod = (struct pod){ .due_ms = afs_system.monotonic_ms() + RETRY_MS };
			saved = saved && status == 0;
		}
	return saved;
}

static gboolean is_forgotten(G_GNUC_UNUSED void *volume, void *value, G_GNUC_UNUSED void *arg)
{
	const struct pod *pod = value;

	return pod->pid <= 0 && pod->due_ms <= afs_system.monotonic_ms();
}

/* Returns NULL, or in a new process the volume that it is to serve. */
static char *fork_sidecars(const char *parent, GHashTable *pods)
{
	g_autoptr(GDir) listing = g_dir_open(parent, 0, NULL);

	g_hash_table_foreach_remove(pods, is_forgotten, NULL);
	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		g_autofree char *volume = g_build_filename(parent, name, NULL);

		if (g_hash_table_contains(pods, volume) || !needs_sidecar(volume))
			continue;

		struct pod pod = { fork(), afs_system.monotonic_ms() + RETRY_MS };

		if (pod.pid == 0)
			return g_steal_pointer(&volume);
		if (pod.pid < 0)
			afs_log("start a sidecar for %s: %s", volume, g_strerror(errno));
		g_hash_table_insert(pods, g_steal_pointer(&volume), g_memdup2(&pod, sizeof(pod)));
	}
	return NULL;
}

static int serve_pod(struct afs_sidecar_config config, const char *volume, struct afs_error *err)
{
	g_autoptr(json_t) task = afs_pod_read(volume, AFS_POD_REQUEST);

	prctl(PR_SET_PDEATHSIG, SIGHUP);
	config.volume = volume;
	config.task = task;
	config.of_node = true;
	return afs_sidecar_run(&config, err) < 0 ? afs_wrap(err, "%s", volume) : 0;
}

static void send_away(G_GNUC_UNUSED void *volume, void *value, G_GNUC_UNUSED void *arg)
{
	const struct pod *pod = value;

	if (pod->pid > 0)
		kill(pod->pid, SIGHUP);
}

int afs_pod_node_run(const struct afs_sidecar_config *config, struct afs_error *err)
{
	g_autoptr(GHashTable) pods = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	sigset_t stops;

	/* The node's own user 1000 must not reach the sessions or the sockets. */
	if (chmod(config->volume, S_IRWXU) < 0)
		return afs_fail_errno(err, "take %s", config->volume);
	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	do {
		reap(pods, WNOHANG);

		g_autofree char *volume = fork_sidecars(config->volume, pods);

		if (volume) {
			sigprocmask(SIG_UNBLOCK, &stops, NULL);
			return serve_pod(*config, volume, err);
		}
	} while (sigtimedwait(&stops, NULL, &(struct timespec){ .tv_nsec = POLL_MS * 1000000L }) < 0);
	g_hash_table_foreach(pods, send_away, NULL);
	return reap(pods, 0) ? 0 : afs_fail(err, EIO, "a sidecar failed: run agentfs drain on this node");
}

int afs_pod_node_request(const char *volume, const json_t *task, struct afs_error *err)
{
	int64_t end_ms = afs_system.monotonic_ms() + REQUEST_WAIT_S * 1000L;
	g_autoptr(json_t) earlier = afs_pod_read(volume, AFS_POD_REQUEST);

	if (afs_pod_has(volume, AFS_POD_ENDED) || (earlier && !json_equal(earlier, task)))
		return afs_fail(err, EEXIST, "another pod has used %s: give each pod a hostPath of its own",
				volume);
	if (afs_pod_volume_claim(volume, err) < 0 || afs_pod_write(volume, AFS_POD_REQUEST, task, err) < 0)
		return afs_error_result(err);
	while (!afs_pod_has(volume, AFS_POD_SOCKET)) {
		if (afs_system.monotonic_ms() > end_ms)
			return afs_fail(
				err, ETIMEDOUT,
				"nothing served %s in %d s: see the log of agentfs pod node on this node",
				volume, REQUEST_WAIT_S);
		afs_system.sleep_ms(POLL_MS);
	}
	return 0;
}
