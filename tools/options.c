/* The command line. The table of settings and the one below drive both parsing and help. */
#include <getopt.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "cli.h"

#define MEMBER(name) offsetof(struct invocation, name)

enum {
	FIRST_CODE = 256, /* getopt_long() returns this plus an option's index */
	OPERAND_CODE = 1,
};

struct cli_option {
	const char *name; /* or NULL */
	char letter;      /* or 0 */
	unsigned scope;
	size_t member; /* in the invocation: a string if there is a placeholder, else a bool */
	const char *placeholder, *help;
	const struct afs_setting *setting; /* in place of member */
};

static const struct cli_option own_options[] = {
	{ "options", 'o', AFS_SCOPE_MOUNT, 0, "LIST", "any of the above, as in state_dir=DIR,ro", NULL },
	{ "long", 'l', SCOPE_LIST, MEMBER(details), NULL, "also show state, commit, files and size", NULL },
	{ "json", 0, SCOPE_REPORT, MEMBER(json), NULL, "print the result as JSON", NULL },
	{ NULL, 's', SCOPE_HELPER, MEMBER(sloppy), NULL, "skip unknown options in -o", NULL },
	{ NULL, 'f', SCOPE_HELPER, MEMBER(fake), NULL, "check the arguments and mount nothing", NULL },
	{ NULL, 'N', SCOPE_HELPER, MEMBER(mount_namespace), "FILE", "mount in that mount namespace", NULL },
	{ NULL, 'n', SCOPE_HELPER, MEMBER(ignored), NULL, "ignored", NULL },
	{ NULL, 'v', SCOPE_HELPER, MEMBER(ignored), NULL, "ignored", NULL },
	{ NULL, 't', SCOPE_HELPER, MEMBER(ignored_value), "TYPE", "ignored", NULL },
	{ "help", 'h', SCOPE_ALWAYS, MEMBER(help), NULL, "show this help", NULL },
	{ "version", 'V', SCOPE_ALWAYS, MEMBER(version), NULL, "show the version", NULL },
};

/* A GArray of the struct cli_option in scopes. */
static GArray *options_in(unsigned scopes)
{
	GArray *options = g_array_new(FALSE, FALSE, sizeof(struct cli_option));

	for (const struct afs_setting *s = afs_setting_table; s->name; s++) {
		g_autofree char *name = g_strdelimit(g_strdup(s->name), "_", '-');
		struct cli_option option = {
			g_intern_string(name), 0, s->scope, 0, s->placeholder, s->help, s
		};

		if (s->scope & scopes)
			g_array_append_val(options, option);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(own_options); i++)
		if (own_options[i].scope & (scopes | SCOPE_ALWAYS))
			g_array_append_val(options, own_options[i]);
	return options;
}

/* An option as it was given. */
struct seen_option {
	struct cli_option option;
	const char *value;
};

static void describe_to_getopt(const GArray *options, GString *letters, GArray *names)
{
	for (guint i = 0; i < options->len; i++) {
		const struct cli_option *o = &g_array_index(options, struct cli_option, i);
		struct option named = { o->name, o->placeholder ? required_argument : no_argument, NULL,
					FIRST_CODE + (int)i };

		if (o->name)
			g_array_append_val(names, named);
		if (o->letter)
			g_string_append_printf(letters, "%c%s", o->letter, o->placeholder ? ":" : "");
	}
}

static const struct cli_option *option_of_code(const GArray *options, int code)
{
	for (guint i = 0; i < options->len; i++) {
		const struct cli_option *o = &g_array_index(options, struct cli_option, i);

		if (code == o->letter || code == FIRST_CODE + (int)i)
			return o;
	}
	return NULL;
}

static int refuse_word(int code, const char *word, struct afs_error *err)
{
	if (code == ':')
		return afs_fail(err, EINVAL, "%s needs a value", word);
	if (optopt > 0 && optopt < FIRST_CODE)
		return afs_fail(err, EINVAL, "unknown option '-%c'", optopt);
	/* Without its value, which might be a secret meant for another program. */
	return afs_fail(err, EINVAL, optopt ? "%.*s takes no value" : "unknown option '%.*s'",
			(int)strcspn(word, "="), word);
}

static int read_words(struct invocation *invocation, int argc, char **argv, const GArray *options,
		      struct afs_error *err)
{
	g_autoptr(GString) letters = g_string_new("-:");
	g_autoptr(GArray) names = g_array_new(TRUE, TRUE, sizeof(struct option));
	int code = 0;

	describe_to_getopt(options, letters, names);
	while ((code = getopt_long(argc, argv, letters->str, (void *)names->data, NULL)) != -1) {
		const struct cli_option *option = option_of_code(options, code);

		if (code == OPERAND_CODE)
			g_ptr_array_add(invocation->operands, optarg);
		else if (option)
			g_ptr_array_add(invocation->seen, g_memdup2(&(struct seen_option){ *option, optarg },
								    sizeof(struct seen_option)));
		else
			return refuse_word(code, argv[optind - 1], err);
	}
	for (int i = optind; i < argc; i++)
		g_ptr_array_add(invocation->operands, argv[i]);
	return 0;
}

static bool is_setting(const struct cli_option *option)
{
	return option->setting || option->letter == 'o';
}

static void apply_own(struct invocation *invocation, const struct seen_option *seen)
{
	void *member = (char *)invocation + seen->option.member;

	if (seen->option.placeholder)
		*(const char **)member = seen->value;
	else
		*(bool *)member = true;
}

static int apply_setting(struct invocation *invocation, const struct seen_option *seen, struct afs_error *err)
{
	if (seen->option.setting)
		return afs_settings_set(&invocation->settings, seen->option.setting, seen->value, err);
	return afs_settings_set_mount_options(&invocation->settings, seen->value, invocation->sloppy, err);
}

int invocation_parse(struct invocation *invocation, int argc, char **argv, unsigned scopes,
		     struct afs_error *err)
{
	g_autoptr(GArray) options = options_in(scopes);

	*invocation = (struct invocation){
		.settings = AFS_SETTINGS_INIT,
		.operands = g_ptr_array_new(),
		.seen = g_ptr_array_new_with_free_func(g_free),
	};
	if (read_words(invocation, argc, argv, options, err) < 0)
		return afs_error_result(err);

	/* Settings come second, because -s may follow the -o that it excuses. */
	struct seen_option **seen = (struct seen_option **)invocation->seen->pdata;

	for (guint i = 0; i < invocation->seen->len; i++)
		if (!is_setting(&seen[i]->option))
			apply_own(invocation, seen[i]);
	for (guint i = 0; i < invocation->seen->len; i++)
		if (is_setting(&seen[i]->option) && apply_setting(invocation, seen[i], err) < 0)
			return afs_error_result(err);
	return 0;
}

int invocation_check(const struct invocation *invocation, const struct command *command,
		     struct afs_error *err)
{
	for (guint i = 0; i < invocation->seen->len; i++) {
		const struct seen_option *seen = invocation->seen->pdata[i];

		if (!(seen->option.scope & (command->scopes | SCOPE_ALWAYS)))
			return afs_fail(err, EINVAL, "%s has no option --%s", command->name,
					seen->option.name);
	}
	if (invocation->operands->len < command->operands_min)
		return afs_fail(err, EINVAL, "%s needs %s", command->name, command->operands);
	if (invocation->operands->len > command->operands_max)
		return afs_fail(err, EINVAL, "unexpected argument '%s'",
				(const char *)invocation->operands->pdata[command->operands_max]);
	return 0;
}

void invocation_clear(struct invocation *invocation)
{
	afs_settings_clear(&invocation->settings);
	g_clear_pointer(&invocation->operands, g_ptr_array_unref);
	g_clear_pointer(&invocation->seen, g_ptr_array_unref);
}

static void print_option(const struct cli_option *option)
{
	g_autoptr(GString) form = g_string_new(NULL);

	if (option->letter)
		g_string_printf(form, "-%c%s", option->letter, option->name ? ", " : "");
	if (option->name)
		g_string_append_printf(form, "--%s", option->name);
	if (option->placeholder)
		g_string_append_printf(form, " %s", option->placeholder);
	printf("  %-26s %s", form->str, option->help);
	if (option->setting && option->setting->variable)
		printf(" [%s]", option->setting->variable);
	printf("\n");
}

void print_help(const char *title, const struct command *command)
{
	g_autoptr(GArray) options = options_in(command->scopes);

	printf("Usage: %s [OPTION...]%s%s\n\n%s.\n\nOptions:\n", title, *command->operands ? " " : "",
	       command->operands, command->summary);
	for (guint i = 0; i < options->len; i++)
		print_option(&g_array_index(options, struct cli_option, i));
}

int open_store(struct afs_settings *settings, bool has_default, struct afs_store **ret, struct afs_error *err)
{
	if (afs_settings_complete(settings, err) < 0)
		return afs_error_result(err);
	if (!settings->store && !has_default)
		return afs_fail(err, EINVAL,
				"no store is set: give -o store=s3://BUCKET[/PREFIX] or a directory, "
				"or set AGENTFS_STORE");
	if (!settings->store)
		settings->store = afs_default_store();

	struct afs_store_config config = {
		.url = settings->store,
		.endpoint = settings->endpoint,
		.region = settings->region,
		.profile = settings->profile,
		.addressing = settings->addressing,
	};

	return afs_store_open(&config, ret, err);
}
