#include "protocol/wording.h"

static const struct {
	const char *for_person, *for_model;
} advice[] = {
	{ "agentfs ls lists them", "sandbox_create makes one" },
	{ "agentfs log lists them", "history lists them" },
	{ "leave out --from to resume it", "leave out from to resume it" },
	{ "use it with agentfs sandbox exec, or end it with agentfs sandbox rm",
	  "use it, or end it with sandbox_destroy" },
	{ "see agentfs status", "try again later" },
};

static char *reword(const struct afs_tool_call *call, const char *message)
{
	const struct afs_spec *spec = call->ceiling->sandbox;
	const struct {
		const char *path, *placeholder;
	} places[] = {
		{ call->host->store->url, "[STORE]" },
		{ call->state_dir, "[STATE_DIR]" },
		{ spec->cache_dir, "[CACHE_DIR]" },
		{ spec->image, "[IMAGE]" },
		{ spec->from, "[SOURCE]" },
	};
	GString *text = g_string_new(message);

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
		if (places[i].path && places[i].path[0] == '/' && places[i].path[1])
			g_string_replace(text, places[i].path, places[i].placeholder, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(advice); i++)
		g_string_replace(text, advice[i].for_person, advice[i].for_model, 0);
	return g_string_free(text, false);
}

void afs_reword_error(const struct afs_tool_call *call, struct afs_error *err)
{
	g_autofree char *text = reword(call, err->msg);

	g_strlcpy(err->msg, text, sizeof(err->msg));
}

static void reword_members(const struct afs_tool_call *call, json_t *object)
{
	static const char *const names[] = { "error", "why_not_durable", "input_error", "inputs_error",
					     "output_error" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		json_t *member = json_object_get(object, names[i]);
		g_autofree char *text =
			json_is_string(member) ? reword(call, json_string_value(member)) : NULL;

		if (text)
			json_string_set(member, text);
	}
}

void afs_reword_result(const struct afs_tool_call *call, json_t *result)
{
	const json_t *failed = json_object_get(result, "failed");

	reword_members(call, result);
	for (size_t i = 0; i < json_array_size(failed); i++)
		reword_members(call, json_array_get(failed, i));
}
