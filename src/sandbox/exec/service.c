#include <sys/stat.h>

#include "base/io.h"
#include "base/system.h"
#include "control/wire.h"
#include "sandbox/audit/command_log.h"
#include "sandbox/exec/client.h"
#include "sandbox/exec/internal.h"

/* Well over what the windows allow, so only an init that acknowledges without reading gets there. */
#define BACKLOG_BYTES_MAX (256 * AFS_MIB)
#define ACCEPT_RETRY_MS 100

static int hear_ready(struct afs_exec_service *service, const struct afs_frame *frame)
{
	if (service->ready || frame->value)
		return service->ready ? -EBADMSG : -EADDRNOTAVAIL;
	service->ready = true;
	service->config.on_ready(service->config.arg);
	return 0;
}

static int on_init_frame(void *arg, const struct afs_frame *frame)
{
	struct afs_exec_service *service = arg;

	if (service->init->wire.out.size > BACKLOG_BYTES_MAX)
		return -EBADMSG;
	if (frame->type == AFS_FRAME_READY)
		return hear_ready(service, frame);
	if (frame->channel & AFS_WIRE_CONNECTION)
		return afs_exec_relay_hear(service, frame);

	struct afs_exec_command *command =
		g_hash_table_lookup(service->channels, GUINT_TO_POINTER(frame->channel));

	return command ? afs_exec_command_hear(command, frame) : -EBADMSG;
}

static void on_init_end(void *arg, int rc)
{
	struct afs_exec_service *service = arg;
	const char *reason = "its first process has ended";

	if (rc == -EBADMSG)
		reason = "its first process broke the protocol";
	if (rc == -EADDRNOTAVAIL)
		reason = "its first process cannot listen on the proxy's port";
	service->config.on_lost(service->config.arg, reason);
}

static void on_client(int listen_fd, short what, void *arg)
{
	struct afs_exec_service *service = arg;
	AFS_AUTO_FD int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);

	/* Out of descriptors: rest, and not spin. */
	if (fd < 0 && errno != EAGAIN && what & EV_READ)
		g_usleep(ACCEPT_RETRY_MS * G_TIME_SPAN_MILLISECOND);
	if (fd < 0)
		return;

	uid_t uid = afs_control_peer(fd).uid;

	if (uid == 0 || uid == geteuid())
		afs_exec_command_accept(service, g_steal_fd(&fd));
}

int afs_exec_service_new(const struct afs_exec_config *config, struct afs_exec_service **ret,
			 struct afs_error *err)
{
	static const struct afs_link_ops init_ops = { .on_frame = on_init_frame, .on_end = on_init_end };
	AFS_AUTO_FD int wire_fd = config->wire_fd;
	g_autofree char *socket_dir = g_build_filename(config->dir, AFS_EXEC_SOCKET_DIR, NULL);

	if (afs_remove_tree(socket_dir) < 0 || mkdir(socket_dir, S_IRWXU) < 0)
		return afs_fail_errno(err, "make %s", socket_dir);

	int fd = afs_control_listen(socket_dir, err);

	if (fd < 0)
		return fd;

	struct afs_exec_service *service = g_new(struct afs_exec_service, 1);

	*service = (struct afs_exec_service){
		.config = *config,
		.socket_dir = g_steal_pointer(&socket_dir),
		.listening = event_new(config->base, fd, EV_READ | EV_PERSIST, on_client, service),
		.init = afs_link_new(config->base, g_steal_fd(&wire_fd), AFS_WIRE_CHUNK, &init_ops, service),
		.logs = afs_logs_new(config->state_dir, config->session),
		.commands = g_hash_table_new(NULL, NULL),
		.channels = g_hash_table_new(NULL, NULL),
		.relays = g_hash_table_new_full(NULL, NULL, NULL, afs_exec_relay_free),
		.active_at_ms = afs_system.monotonic_ms(),
	};
	evutil_make_socket_nonblocking(fd);
	event_add(service->listening, NULL);
	afs_link_say(service->init, AFS_FRAME_HELLO, 0, config->proxy_port);
	*ret = service;
	return 0;
}

void afs_exec_service_set_paused(struct afs_exec_service *service, bool paused)
{
	g_autoptr(GList) commands = g_hash_table_get_keys(service->commands);

	if (service->paused == paused)
		return;
	service->paused = paused;
	service->active_at_ms = afs_system.monotonic_ms();
	for (GList *link = commands; link; link = link->next)
		afs_exec_command_set_paused(link->data, paused);
}

int64_t afs_exec_service_idle_ms(const struct afs_exec_service *service)
{
	return service->awaited ? 0 : afs_system.monotonic_ms() - service->active_at_ms;
}

json_t *afs_exec_service_stats(const struct afs_exec_service *service)
{
	return json_pack("{s:I, s:i}", "started", (json_int_t)service->started, "running",
			 (int)service->running);
}

void afs_exec_service_free(struct afs_exec_service *service)
{
	if (!service)
		return;

	g_autoptr(GList) commands = g_hash_table_get_keys(service->commands);
	G_GNUC_UNUSED AFS_AUTO_FD int listen_fd = event_get_fd(service->listening);

	afs_control_remove_dir(service->socket_dir);
	event_free(service->listening);
	for (GList *link = commands; link; link = link->next)
		afs_exec_command_abort(link->data);
	g_hash_table_unref(service->commands);
	g_hash_table_unref(service->channels);
	g_hash_table_unref(service->relays);
	afs_link_free(service->init);
	afs_logs_free(service->logs);
	g_free(service->socket_dir);
	g_free(service);
}
