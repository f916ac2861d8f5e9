#include "sandbox/prepare.h"

#include "host/import.h"
#include "sandbox/egress/network.h"
#include "sandbox/exec/client.h"
#include "sandbox/root/image.h"
#include "sandbox/runtime.h"
#include "sandbox/share.h"
#include "store/aws_profile.h"
#include "workspace/log.h"

/* 1 or 0, or a failure. */
static int session_exists(const struct afs_host *host, const char *session, struct afs_error *err)
{
	AFS_AUTO_HEAD head = { 0 };

	return afs_head_read(host->store, session, &head, err) ?: head.commit != NULL;
}

/* 1 for a path, 0 for a REF. */
static int names_files(const struct afs_host *host, const char *from, struct afs_error *err)
{
	if (strchr(from, '/') || *from == '.')
		return 1;
	if (access(from, F_OK) < 0)
		return 0;

	int exists = afs_session_id_is_valid(from) ? session_exists(host, from, err) : 0;

	if (exists > 0)
		return afs_fail(
			err, EINVAL,
			"--from %s is both a session and a path here: say ./%s for the path, or %s@COMMIT",
			from, from, from);
	return exists < 0 ? exists : 1;
}

static int import_files(const struct afs_host *host, struct afs_spec *spec,
			const struct afs_source_config *how, struct afs_source_report *ret_report,
			struct afs_error *err)
{
	struct afs_source_config source = how ? *how : (struct afs_source_config){ 0 };
	g_autoptr(json_t) reply = NULL;
	int exists = session_exists(host, spec->id, err);

	/* Merging would overwrite the agent's work, and ignoring the source would run on other files than
	 * asked. */
	if (exists > 0)
		return afs_fail(err, EEXIST,
				"session %s exists: leave out --from to resume it, or choose another id",
				spec->id);
	source.name = spec->from;
	if (exists < 0 || afs_import(host, spec->id, &source, ret_report, &reply, err) < 0)
		return afs_error_result(err);
	spec->imported = true;
	return 0;
}

int afs_sandbox_resolve_network(const struct afs_settings *settings, struct afs_spec *spec,
				struct afs_error *err)
{
	struct afs_network_request request = { .settings = settings,
					       .allow = spec->allow,
					       .deny = spec->deny,
					       .store_endpoint = spec->store_origin };

	json_decref(g_steal_pointer(&spec->network));
	return afs_network_resolve(&request, &spec->network, err);
}

static void list_private_paths(struct afs_spec *spec)
{
	g_auto(GStrv) env = g_get_environ();
	char *files[] = { afs_config_path(), afs_aws_config_path(env), afs_aws_credentials_path(env) };

	g_ptr_array_add(spec->private_paths, g_strdup(spec->cache_dir));
	if (g_path_is_absolute(spec->store))
		g_ptr_array_add(spec->private_paths, g_strdup(spec->store));
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		if (files[i] && access(files[i], F_OK) == 0)
			g_ptr_array_add(spec->private_paths, g_canonicalize_filename(files[i], NULL));
		g_free(files[i]);
	}
}

int afs_sandbox_check_traceparent(const struct afs_spec *spec, struct afs_error *err)
{
	if (spec->traceparent && !afs_traceparent_is_valid(spec->traceparent))
		return afs_fail(
			err, EINVAL,
			"--traceparent is 00-TRACE-SPAN-FLAGS, with 32, 16 and 2 lower-case hex digits");
	return 0;
}

int afs_sandbox_prepare(const struct afs_host *host, struct afs_spec *spec,
			const struct afs_source_config *source, struct afs_source_report *ret_report,
			struct afs_error *err)
{
	g_autofree char *runtime = g_steal_pointer(&spec->runtime);
	g_autoptr(GPtrArray) shares = NULL;
	struct afs_ref_name parent;

	if (afs_sandbox_check_traceparent(spec, err) < 0)
		return afs_error_result(err);
	afs_spec_name(spec);
	list_private_paths(spec);
	spec->store_origin = g_strdup(host->store->origin);
	if (afs_session_id_check(spec->id, err) < 0 || afs_runtime_find(runtime, &spec->runtime, err) < 0 ||
	    afs_runtime_check(spec, err) < 0 || afs_shares_parse(spec->shares, &shares, err) < 0 ||
	    afs_shares_check_runtime(shares, spec, err) < 0 ||
	    afs_sandbox_resolve_network(host->settings, spec, err) < 0 ||
	    (spec->image && afs_image_resolve(spec->state_dir, spec->image, &spec->image_dir, err) < 0))
		return afs_error_result(err);
	if (!spec->from)
		return 0;

	int is_path = names_files(host, spec->from, err);

	if (is_path != 0)
		return is_path < 0 ? is_path : import_files(host, spec, source, ret_report, err);
	spec->fork_of = g_strdup(spec->from);
	return afs_ref_name_parse(spec->from, &parent, err);
}
