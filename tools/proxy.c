/* The egress proxy on its own, for sandboxes that something else confines. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/system.h"
#include "base/units.h"
#include "cli.h"
#include "listener.h"
#include "sandbox/egress/network.h"
#include "sandbox/egress/proxy.h"
#include "sandbox/signals.h"

static const char *listen_at;
static GPtrArray *allow, *deny;

struct service {
	const struct afs_settings *options; /* as the command line gave them */
	struct event_base *base;
	struct afs_proxy *proxy;
};

/* Reads the configuration file anew each time. */
static int load_network(const struct afs_settings *options, json_t **ret, struct afs_error *err)
{
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;

	settings.upstream_proxy = g_strdup(options->upstream_proxy);
	settings.deny_addresses = g_strdup(options->deny_addresses);
	settings.given = options->given;
	if (afs_settings_complete(&settings, err) < 0)
		return afs_error_result(err);

	const struct afs_network_request request = { &settings, allow, deny, settings.endpoint };

	return afs_network_resolve(&request, ret, err);
}

static void print_record(void *arg G_GNUC_UNUSED, json_t *record)
{
	g_autofree char *time = afs_time_format(afs_wall_ms());
	g_autoptr(json_t) line = json_pack("{s:s}", "time", time);

	json_object_update(line, record);
	json_dumpf(line, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	putchar('\n');
	fflush(stdout);
}

static void on_signal(int number, short what G_GNUC_UNUSED, void *arg)
{
	struct service *service = arg;
	g_autoptr(json_t) network = NULL;
	struct afs_error err;

	if (number != SIGHUP)
		event_base_loopbreak(service->base);
	else if (load_network(service->options, &network, &err) < 0 ||
		 afs_proxy_update(service->proxy, network, &err) < 0)
		afs_log("the old rules stay: %s", err.msg);
	else
		afs_log("reloaded the rules");
}

static int serve(struct service *service, struct afs_error *err)
{
	g_autoptr(json_t) network = NULL;
	AFS_AUTO(afs_proxy) *proxy = NULL;

	if (load_network(service->options, &network, err) < 0 ||
	    afs_proxy_new(service->base, network, print_record, NULL, &proxy, err) < 0)
		return afs_error_result(err);

	int fd = open_listener(listen_at, AFS_PROXY_PORT, err);

	if (fd < 0)
		return fd;
	service->proxy = proxy;
	afs_proxy_listen(proxy, fd);
	signal(SIGPIPE, SIG_IGN);

	GPtrArray *signals =
		afs_signals_catch(service->base, (int[]){ SIGHUP, SIGINT, SIGTERM, 0 }, on_signal, service);

	afs_log("listening on %s", listen_at);
	event_base_dispatch(service->base);
	g_ptr_array_unref(signals);
	return 0;
}

static int run(struct invocation *invocation)
{
	struct service service = { .options = &invocation->settings, .base = event_base_new() };
	struct afs_error err;
	int rc = serve(&service, &err);

	event_base_free(service.base);
	return exit_status(rc, &err);
}

static const struct command_option options[] = {
	{ "listen", 0, "ADDRESS:PORT", "where clients connect; anyone who can is served",
	  .text = &listen_at },
	{ "allow", 0, "RULES", "hosts, wildcards and presets that may be reached", .texts = &allow },
	{ "deny", 0, "RULES", "those that may not, whatever --allow says", .texts = &deny },
	{ 0 },
};

const struct command proxy_command = {
	.name = "proxy",
	.operands = "",
	.scopes = AFS_SCOPE_NETWORK,
	.options = options,
	.summary = "Run the egress proxy alone, and print its records as JSON Lines",
	.run = run,
};
