/* The command line. The table of settings and each command's own drive both parsing and help. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli.h"

enum {
	FIRST_CODE = 256, /* getopt_long() returns this plus an option's index */
	OPERAND_CODE = 1,
};

/* An option with no destination is a setting, or else -o. */
struct cli_option {
	struct command_option own;
	const struct afs_setting *setting;
	const char *value; /* once it has been given */
};

static void add_option(GArray *options, struct command_option own, const struct afs_setting *setting)
{
	g_array_append_vals(options, &(struct cli_option){ own, setting, NULL }, 1);
}

static void add_flag(GArray *options, const char *name, char letter, const char *help, bool *flag)
{
	struct command_option option = { .name = name, .letter = letter, .help = help };

	option.flag = flag;
	add_option(options, option, NULL);
}

/* A GArray of the struct cli_option that the invocation's command takes. */
static GArray *options_of(struct invocation *invocation)
{
	static const struct command_option list = { .name = "options",
						    .letter = 'o',
						    .placeholder = "LIST",
						    .help = "any of the above, as in state_dir=DIR,ro" };
	const struct command *command = invocation->command;
	GArray *options = g_array_new(FALSE, FALSE, sizeof(struct cli_option));

	for (const struct afs_setting *s = afs_setting_table; s->name; s++) {
		g_autofree char *name = g_strdelimit(g_strdup(s->name), "_", '-');
		struct command_option option = { .name = g_intern_string(name),
						 .placeholder = s->placeholder,
						 .help = s->help };

		if (s->scope & command->scopes)
			add_option(options, option, s);
	}
	if (command->scopes & AFS_SCOPE_MOUNT)
		add_option(options, list, NULL);
	for (const struct command_option *o = command->options; o && o->help; o++)
		add_option(options, *o, NULL);
	if (command->scopes & SCOPE_REPORT)
		add_flag(options, "json", 0, "print the result as JSON", &invocation->json);
	add_flag(options, "help", 'h', "show this help", &invocation->help);
	add_flag(options, "version", 'V', "show the version", &invocation->version);
	return options;
}

static void describe_to_getopt(const GArray *options, GString *letters, GArray *names)
{
	for (guint i = 0; i < options->len; i++) {
		const struct command_option *o = &g_array_index(options, struct cli_option, i).own;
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

		if (code == o->own.letter || code == FIRST_CODE + (int)i)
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

/* Adds the options to given. After a failure the operands are those that stood before it. */
static int read_words(struct invocation *invocation, int argc, char **argv, GArray *given,
		      struct afs_error *err)
{
	g_autoptr(GArray) options = options_of(invocation);
	g_autoptr(GString) letters = g_string_new("-:");
	g_autoptr(GArray) names = g_array_new(TRUE, TRUE, sizeof(struct option));
	int code = 0;

	describe_to_getopt(options, letters, names);
	optind = 0;
	while ((code = getopt_long(argc, argv, letters->str, (void *)names->data, NULL)) != -1) {
		const struct cli_option *option = option_of_code(options, code);

		if (code == OPERAND_CODE)
			g_ptr_array_add(invocation->operands, optarg);
		else if (option)
			g_array_append_vals(given,
					    &(struct cli_option){ option->own, option->setting, optarg }, 1);
		else
			return refuse_word(code, argv[optind - 1], err);
	}
	invocation->operands_after_dashes = argc - optind;
	for (int i = optind; i < argc; i++)
		g_ptr_array_add(invocation->operands, argv[i]);
	return 0;
}

static int refuse_value(const struct command_option *option, const char *expected, struct afs_error *err)
{
	if (option->name)
		return afs_fail(err, EINVAL, "--%s needs %s", option->name, expected);
	return afs_fail(err, EINVAL, "-%c needs %s", option->letter, expected);
}

static int apply_own(const struct command_option *option, const char *value, struct afs_error *err)
{
	if (option->flag)
		*option->flag = true;
	if (option->text)
		*option->text = value;
	if (option->texts && !*option->texts)
		*option->texts = g_ptr_array_new();
	if (option->texts)
		g_ptr_array_add(*option->texts, (char *)value);
	if (option->size && afs_size_parse(value, option->size) < 0)
		return refuse_value(option, "a size, such as 512M or 4Gi", err);
	if (option->duration_ms && afs_duration_parse(value, option->duration_ms) < 0)
		return refuse_value(option, "a duration, such as 90s or 7d", err);
	if (option->count && !g_ascii_string_to_unsigned(value, 10, 0, INT64_MAX, option->count, NULL))
		return refuse_value(option, "a whole number", err);
	return 0;
}

static int apply_setting(struct invocation *invocation, const struct cli_option *option,
			 struct afs_error *err)
{
	const struct command *command = invocation->command;

	if (option->setting)
		return afs_settings_set(&invocation->settings, option->setting, option->value, err);
	if (option->own.letter == 'o' && command->scopes & AFS_SCOPE_MOUNT)
		return afs_settings_set_mount_options(&invocation->settings, option->value,
						      command->sloppy && *command->sloppy, err);
	return 0;
}

static struct invocation invocation_of(const struct command *command)
{
	return (struct invocation){ .command = command,
				    .settings = AFS_SETTINGS_INIT,
				    .operands = g_ptr_array_new() };
}

bool command_is_named(const struct command *command, int argc, char **argv)
{
	AUTO_INVOCATION trial = invocation_of(command);
	g_autoptr(GArray) given = g_array_new(FALSE, FALSE, sizeof(struct cli_option));
	struct afs_error ignored;

	read_words(&trial, argc, argv, given, &ignored);
	return invocation_take_name(&trial, command->name);
}

int invocation_parse(struct invocation *invocation, int argc, char **argv, const struct command *command,
		     struct afs_error *err)
{
	g_autoptr(GArray) given = g_array_new(FALSE, FALSE, sizeof(struct cli_option));

	*invocation = invocation_of(command);
	if (read_words(invocation, argc, argv, given, err) < 0)
		return afs_error_result(err);

	/* Settings come second, because -s may follow the -o that it excuses. */
	for (guint i = 0; i < given->len; i++) {
		const struct cli_option *option = &g_array_index(given, struct cli_option, i);

		if (apply_own(&option->own, option->value, err) < 0)
			return afs_error_result(err);
	}
	for (guint i = 0; i < given->len; i++)
		if (apply_setting(invocation, &g_array_index(given, struct cli_option, i), err) < 0)
			return afs_error_result(err);
	return 0;
}

bool invocation_take_name(struct invocation *invocation, const char *name)
{
	g_auto(GStrv) words = g_strsplit(name, " ", 0);
	GPtrArray *operands = invocation->operands;
	bool help = operands->len > 0 && g_str_equal(operands->pdata[0], "help");
	guint taken = help;

	for (char **word = words; *word; word++, taken++)
		if (taken == operands->len || !g_str_equal(operands->pdata[taken], *word))
			return false;
	if (taken)
		g_ptr_array_remove_range(operands, 0, taken);
	invocation->help |= help;
	return true;
}

int invocation_check(const struct invocation *invocation, struct afs_error *err)
{
	const struct command *command = invocation->command;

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
}

static void print_option(const struct command_option *option, const struct afs_setting *setting)
{
	g_autoptr(GString) form = g_string_new(NULL);

	if (option->letter)
		g_string_printf(form, "-%c%s", option->letter, option->name ? ", " : "");
	if (option->name)
		g_string_append_printf(form, "--%s", option->name);
	if (option->placeholder)
		g_string_append_printf(form, " %s", option->placeholder);
	printf("  %-26s  %s", form->str, option->help);
	if (setting && setting->variable)
		printf(" [%s]", setting->variable);
	printf("\n");
}

void print_help(const char *title, const struct command *command)
{
	struct invocation unused = { .command = command };
	g_autoptr(GArray) options = options_of(&unused);

	printf("Usage: %s [OPTION...]%s%s\n\n%s.\n\nOptions:\n", title, *command->operands ? " " : "",
	       command->operands, command->summary);
	for (guint i = 0; i < options->len; i++) {
		const struct cli_option *option = &g_array_index(options, struct cli_option, i);

		print_option(&option->own, option->setting);
	}
}

/* What is an option's value, and so which word is the name, depends on the command. */
const struct command *find_command(const struct command *const *commands, size_t count, int argc, char **argv)
{
	for (size_t i = 0; i < count; i++)
		if (command_is_named(commands[i], argc, argv))
			return commands[i];
	return NULL;
}

int run_command(const struct command *command, int argc, char **argv)
{
	AUTO_INVOCATION invocation = { 0 };
	g_autofree char *title = g_strconcat("agentfs ", command->name, NULL);
	struct afs_error err;

	if (invocation_parse(&invocation, argc, argv, command, &err) < 0)
		return report_usage(&err, title, EXIT_USAGE);
	invocation_take_name(&invocation, command->name);
	if (invocation.version)
		print_version();
	else if (invocation.help)
		print_help(title, command);
	else if (invocation_check(&invocation, &err) < 0)
		return report_usage(&err, title, EXIT_USAGE);
	else
		return command->run(&invocation);
	return EXIT_SUCCESS;
}
