/* What the programs share: the command line, help and printing. */
#pragma once

#include "base/settings.h"
#include "host/host.h"

enum {
	EXIT_USAGE = 2,
};

/* Beside enum afs_setting_scope: the command takes --json. */
enum {
	SCOPE_REPORT = 1 << 8,
};

/* One of a command's own options. Set the one destination that has the right type. It is a static variable in
 * the command's file, and keeps its first value unless the option is given:
 *
 *   { "long", 'l', NULL, "show more", .flag = &details },
 *   { "timeout", 0, "DURATION", "give up after this long", .duration_ms = &timeout_ms },
 */
struct command_option {
	const char *name;        /* or NULL */
	char letter;             /* or 0 */
	const char *placeholder; /* NULL for a flag */
	const char *help;

	bool *flag;
	const char **text;
	uint64_t *size, *count;
	int64_t *duration_ms;
	GPtrArray **texts; /* each value of an option that may be repeated; NULL if there was none */
};

struct invocation {
	const struct command *command;
	struct afs_settings settings;
	GPtrArray *operands;         /* of borrowed strings, without the command's name */
	guint operands_after_dashes; /* how many of them followed "--" */
	bool help, version, json;
};

struct command {
	const char *name;     /* may be several words */
	const char *operands; /* as help shows them */
	unsigned operands_min, operands_max;
	unsigned scopes;                      /* the settings that it takes */
	const struct command_option *options; /* ends with { 0 }; may be NULL */
	const bool *sloppy;                   /* one of its flags, which excuses unknown options in -o */
	const char *summary;
	/* Returns the exit status, having printed any error. */
	int (*run)(struct invocation *invocation);
};

extern const struct command mount_command;

/* Whether the first operands are the command's name, when argv is read with the command's options. */
bool command_is_named(const struct command *command, int argc, char **argv);
/* Options may stand anywhere before "--". Clear the invocation whatever the result. */
int invocation_parse(struct invocation *invocation, int argc, char **argv, const struct command *command,
		     struct afs_error *err);
/* Removes name's words from the front of the operands, if they are there. "help" before them sets help. */
bool invocation_take_name(struct invocation *invocation, const char *name);
/* Refuses too few or too many operands. */
int invocation_check(const struct invocation *invocation, struct afs_error *err);
void invocation_clear(struct invocation *invocation);
#define AUTO_INVOCATION __attribute__((cleanup(invocation_clear))) struct invocation

/* The one that argv names, or NULL. */
const struct command *find_command(const struct command *const *commands, size_t count, int argc,
				   char **argv);
/* Parses argv, runs the command or prints its help, and returns the exit status. */
int run_command(const struct command *command, int argc, char **argv);

/* title is how the command is typed. */
void print_help(const char *title, const struct command *command);
void print_version(void);

/* Completes the settings and opens their store. Without has_default, an unnamed store is -EINVAL. */
int open_store(struct afs_settings *settings, bool has_default, struct afs_store **ret,
	       struct afs_error *err);

/* As open_store(), with the cache. */
int open_host(struct afs_settings *settings, bool has_default, struct afs_host **ret, struct afs_error *err);

typedef int (*session_action)(const struct invocation *invocation, const struct afs_host *host,
			      const struct afs_ref_name *ref, struct afs_error *err);
/* Runs action on the first operand, and returns the exit status. -EINVAL is a usage error. */
int run_on_session(struct invocation *invocation, session_action action);
/* For an action on a whole session. */
int refuse_commit(const struct afs_ref_name *ref, struct afs_error *err);

/* Returns the exit status, or a failure. */
typedef int (*state_action)(struct invocation *invocation, const char *state_dir, struct afs_error *err);
/* Completes the settings, runs action on their state directory, and returns the exit status. */
int run_on_state(struct invocation *invocation, state_action action);

/* One line on standard output, safe for a terminal whatever the arguments hold. */
void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* The same on standard error, after the program's name. */
void report_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
#define UTF8_BYTES_MAX 4
/* A file's text, with only its layout left to the terminal. Returns how much it printed: unless this is the
 * end, it leaves a character that may be cut off. */
size_t print_for_terminal(const char *text, size_t size, bool is_end);
void print_json(const json_t *value);
/* A new JSON array of the strings. */
json_t *texts_to_json(const GPtrArray *texts);
/* A member of a JSON object, or "" and 0. */
const char *text_of(const json_t *object, const char *name);
/* Whether a daemon's reply is of a shared mount, and not a session. */
bool is_shared(const json_t *reply);
/* Drops the cached listings of the shared mount that holds the first operand. Returns the exit status. */
int refresh_mount(const struct invocation *invocation);
uint64_t count_of(const json_t *object, const char *name);

/* These print the error and return status. The second also points to the help of title. */
int report_error(const struct afs_error *err, int status);
int report_usage(const struct afs_error *err, const char *title, int status);
/* Prints the error and returns its exit status: EINVAL is a usage error. */
int report_failure(const struct afs_error *err);
/* The same if rc is a failure. */
int exit_status(int rc, const struct afs_error *err);
/* status, or EXIT_FAILURE if it was success and standard output could not be written. */
int finish_output(int status);
