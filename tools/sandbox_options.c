#include "sandbox_options.h"

#include <stdlib.h>

#include "base/log.h"

/* By the row of afs_spec_table. */
static GPtrArray *given[SANDBOX_OPTIONS_MAX];

static const char *long_name(const struct afs_spec_option *option)
{
	g_autofree char *name = g_strdelimit(g_strdup(option->name), "_", '-');

	return g_intern_string(name);
}

static bool is_among(const struct command_option *own, const char *name)
{
	for (; own && own->help; own++)
		if (g_strcmp0(own->name, name) == 0)
			return true;
	return false;
}

void offer_spec_options(struct command_option *options, const struct command_option *own, unsigned uses)
{
	size_t count = 0;

	for (; own && own[count].help; count++)
		options[count] = own[count];
	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++) {
		if (!(o->uses & uses) || is_among(own, long_name(o)))
			continue;

		g_autofree char *help = o->preset && uses != AFS_SPEC_UPDATABLE
						? g_strdup_printf("%s (default %s)", o->help, o->preset)
						: NULL;

		g_assert(count + 1 < SANDBOX_OPTIONS_MAX);
		options[count++] = (struct command_option){ long_name(o), o->letter, o->placeholder,
							    g_intern_string(help) ?: o->help,
							    .texts = &given[o - afs_spec_table] };
	}
}

int apply_spec_options(struct afs_spec *spec, unsigned uses, struct afs_error *err)
{
	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++) {
		const GPtrArray *values = given[o - afs_spec_table];

		for (guint i = 0; values && i < values->len; i++)
			if (afs_spec_set(spec, uses, long_name(o), values->pdata[i], err) < 0)
				return afs_error_result(err);
	}
	return 0;
}

json_t *given_spec_options(void)
{
	json_t *options = json_object();

	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++) {
		const GPtrArray *values = given[o - afs_spec_table];

		if (values)
			json_object_set_new(options, long_name(o),
					    afs_json_text(values->pdata[values->len - 1]));
	}
	return options;
}

void announce_sandbox(FILE *stream, const json_t *description)
{
	static const char *const warnings[] = { "inputs_error", "rescued" };
	g_autofree char *store = afs_printable(text_of(description, "store"));

	fprintf(stream, "%s session %s in %s\n",
		json_is_true(json_object_get(description, "created")) ? "created" : "resumed",
		text_of(description, "id"), store);
	for (size_t i = 0; i < G_N_ELEMENTS(warnings); i++) {
		g_autofree char *warning = afs_printable(text_of(description, warnings[i]));

		if (*warning)
			fprintf(stderr, "%s\n", warning);
	}
}

int check_saved(const json_t *outcome, struct afs_error *err)
{
	if (json_is_true(json_object_get(outcome, "durable")))
		return 0;
	return afs_fail(err, EIO, "sandbox %s is gone, but: %s", text_of(outcome, "id"),
			text_of(outcome, "save_error"));
}
