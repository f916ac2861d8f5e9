#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/parallel.h"
#include "control/wire.h"

enum {
	CLIENTS_MAX = 64,
	ACCEPT_RETRY_US = 100000,
};

struct afs_control {
	char *dir;
	int listen_fd;
	atomic_bool stopping;
	GThread *acceptor;
	GThreadPool *clients;
	const struct afs_control_command *commands;
	void *arg;
};

static int run_command(struct afs_control *control, const json_t *request, json_t *reply,
		       struct afs_error *err)
{
	const char *name = afs_json_string(request, "command");

	for (const struct afs_control_command *command = control->commands; command->name; command++)
		if (g_strcmp0(command->name, name) == 0)
			return command->run(control->arg, request, reply, err);
	return afs_fail(err, EOPNOTSUPP,
			"this mount's daemon (version " PACKAGE_VERSION ") has no command '%s'",
			name ? name : "");
}

static int converse(struct afs_control *control, int fd, json_t *reply, struct afs_error *err)
{
	g_autoptr(json_t) greeting = json_pack("{s:s}", "version", PACKAGE_VERSION);
	g_autoptr(json_t) request = NULL;
	uid_t uid = afs_control_peer(fd).uid;

	if (uid != 0 && uid != geteuid())
		return afs_fail(err, EACCES, "only root and the user who mounted it may control a mount");
	if (afs_control_send(fd, greeting, err) < 0 || afs_control_receive(fd, &request, err) < 0)
		return afs_error_result(err);

	G_GNUC_UNUSED AFS_AUTO_FD int passed_fd = afs_control_descriptor(request);

	return run_command(control, request, reply, err);
}

static void serve_client(void *client, void *arg)
{
	g_autofree int *owned = client;
	AFS_AUTO_FD int fd = *owned;
	g_autoptr(json_t) reply = json_object();
	struct afs_error err;

	afs_control_set_timeout(fd, AFS_CONTROL_PROMPT_S);
	if (converse(arg, fd, reply, &err) < 0)
		json_object_update_new(reply, afs_control_refusal(&err));
	/* A client that has gone needs no reply. */
	afs_control_send(fd, reply, &err);
}

static void *accept_clients(void *arg)
{
	struct afs_control *control = arg;

	for (;;) {
		int fd = accept4(control->listen_fd, NULL, NULL, SOCK_CLOEXEC);

		if (fd >= 0)
			afs_pool_push(control->clients, g_memdup2(&fd, sizeof(fd)));
		else if (control->stopping)
			return NULL;
		else /* out of descriptors, most likely */
			g_usleep(ACCEPT_RETRY_US);
	}
}

int afs_control_open_at(const char *dir, struct afs_control **ret, struct afs_error *err)
{
	int fd = afs_control_listen(dir, err);

	if (fd < 0)
		return fd;

	struct afs_control *control = g_new0(struct afs_control, 1);

	control->dir = g_strdup(dir);
	control->listen_fd = fd;
	*ret = control;
	return 0;
}

int afs_control_open(const char *state_dir, const char *label, struct afs_control **ret,
		     struct afs_error *err)
{
	g_autofree char *parent = g_build_filename(state_dir, "mounts", NULL);
	g_autofree char *dir = g_strdup_printf("%s/%s.XXXXXX", parent, label);

	if (g_mkdir_with_parents(parent, 0700) < 0 || !mkdtemp(dir))
		return afs_fail_errno(err, "cannot write to the state directory %s", state_dir);

	int rc = afs_control_open_at(dir, ret, err);

	if (rc < 0)
		afs_control_remove_dir(dir);
	return rc;
}

GPtrArray *afs_control_find(const char *state_dir, const char *label)
{
	g_autofree char *parent = g_build_filename(state_dir, "mounts", NULL);
	g_autoptr(GDir) listing = g_dir_open(parent, 0, NULL);
	GPtrArray *dirs = g_ptr_array_new_with_free_func(g_free);

	for (const char *name; listing && (name = g_dir_read_name(listing));)
		if (!label || (g_str_has_prefix(name, label) && strrchr(name, '.') == name + strlen(label)))
			g_ptr_array_add(dirs, g_build_filename(parent, name, NULL));
	return dirs;
}

const char *afs_control_dir(const struct afs_control *control)
{
	return control->dir;
}

void afs_control_serve(struct afs_control *control, const struct afs_control_command *commands, void *arg)
{
	control->commands = commands;
	control->arg = arg;
	control->clients = g_thread_pool_new(serve_client, control, CLIENTS_MAX, FALSE, NULL);
	control->acceptor = afs_thread_start("control", accept_clients, control);
}

void afs_control_remove_dir(const char *dir)
{
	g_autofree char *path = g_build_filename(dir, AFS_CONTROL_SOCKET, NULL);
	struct stat st;

	/* dir may come from the mount table, where any user can put any text. */
	if (lstat(dir, &st) < 0 || st.st_uid != geteuid())
		return;
	if (lstat(path, &st) == 0 && S_ISSOCK(st.st_mode))
		unlink(path);
	rmdir(dir);
}

void afs_control_free(struct afs_control *control)
{
	if (!control)
		return;
	control->stopping = true;
	shutdown(control->listen_fd, SHUT_RDWR);
	if (control->acceptor) {
		g_thread_join(control->acceptor);
		g_thread_pool_free(control->clients, FALSE, TRUE);
	}
	afs_control_remove_dir(control->dir);
	close(control->listen_fd);
	g_free(control->dir);
	g_free(control);
}
