#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "cli.h"
#include "listener.h"
#include "metrics/metrics.h"
#include "sandbox/signals.h"

#define USUAL_PORT 9477
#define CLIENT_TIMEOUT_S 30
#define HEADER_BYTES_MAX 16384

static const char *output, *listen_at;

static int write_file(const char *text, struct afs_error *err)
{
	g_autoptr(GError) error = NULL;
	struct stat st;

	/* The rename would replace a device, or a link such as /dev/stdout. */
	if (lstat(output, &st) == 0 && !S_ISREG(st.st_mode))
		return afs_fail(err, EINVAL, "%s is not a regular file: give --output a file's name", output);
	/* The collector that reads it is another user. */
	umask(022);
	if (!g_file_set_contents_full(output, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644, &error))
		return afs_fail(err, EIO, "cannot write %s: %s", output, error->message);
	return 0;
}

static int report_once(const char *state_dir, struct afs_error *err)
{
	g_autofree char *text = NULL;

	if (afs_metrics_gather(state_dir, &text, err) < 0)
		return afs_error_result(err);
	if (output)
		return write_file(text, err);
	fputs(text, stdout);
	return 0;
}

static void on_scrape(struct evhttp_request *request, void *state_dir)
{
	g_autofree char *text = NULL;
	struct afs_error err;

	if (afs_metrics_gather(state_dir, &text, &err) < 0) {
		afs_log("%s", err.msg);
		evhttp_send_error(request, HTTP_INTERNAL, NULL);
		return;
	}
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void on_signal(G_GNUC_UNUSED int number, G_GNUC_UNUSED short what, void *base)
{
	event_base_loopbreak(base);
}

static int serve(char *state_dir, struct afs_error *err)
{
	int fd = open_listener(listen_at, USUAL_PORT, err);

	if (fd < 0)
		return fd;

	struct event_base *base = event_base_new();
	struct evhttp *http = evhttp_new(base);
	GPtrArray *signals = afs_signals_catch(base, (int[]){ SIGINT, SIGTERM, 0 }, on_signal, base);

	signal(SIGPIPE, SIG_IGN);
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
	evhttp_set_timeout(http, CLIENT_TIMEOUT_S);
	evhttp_set_max_headers_size(http, HEADER_BYTES_MAX);
	evhttp_set_max_body_size(http, 0);
	evhttp_set_cb(http, "/metrics", on_scrape, state_dir);
	evutil_make_socket_nonblocking(fd);

	int rc = evhttp_accept_socket(http, fd) < 0 ? afs_fail_errno(err, "listen on %s", listen_at) : 0;

	if (rc == 0) {
		afs_log("listening on %s", listen_at);
		event_base_dispatch(base);
	}
	g_ptr_array_unref(signals);
	evhttp_free(http);
	event_base_free(base);
	return rc;
}

static int run(struct invocation *invocation)
{
	struct afs_settings *settings = &invocation->settings;
	struct afs_error err;

	if (afs_settings_complete(settings, &err) < 0)
		return report_error(&err, EXIT_USAGE);

	int rc = output && listen_at ? afs_fail(&err, EINVAL, "give either --output or --listen")
		 : listen_at         ? serve(settings->state_dir, &err)
				     : report_once(settings->state_dir, &err);

	return exit_status(rc, &err);
}

static const struct command_option options[] = {
	{ "output", 0, "FILE", "replace this file in one step, for a textfile collector", .text = &output },
	{ "listen", 0, "ADDRESS:PORT", "serve /metrics there, to anyone who can connect",
	  .text = &listen_at },
	{ 0 },
};

const struct command metrics_command = {
	.name = "metrics",
	.operands = "",
	.scopes = AFS_SCOPE_STORE,
	.options = options,
	.summary = "Report this host's mounts, sandboxes and sweeps to Prometheus",
	.run = run,
};
