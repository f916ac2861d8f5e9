/* What the programs share: the command line, help and printing. */
#pragma once

#include "base/settings.h"
#include "fs/control.h"
#include "store/store.h"

enum {
	EXIT_USAGE = 2,
};

/* Groups of options beyond enum afs_setting_scope. */
enum {
	SCOPE_REPORT = 1 << 8,
	SCOPE_LIST = 1 << 9,
	SCOPE_HELPER = 1 << 10, /* mount(8)'s flags */
	SCOPE_ALWAYS = 1 << 11,
};

struct invocation {
	struct afs_settings settings;
	GPtrArray *operands; /* of borrowed strings */
	GPtrArray *seen;     /* the options that were given, for invocation_check() */
	bool help, version, json, details;
	bool sloppy, fake, ignored;
	const char *mount_namespace, *ignored_value;
};

struct command {
	const char *name;
	const char *operands; /* as help shows them */
	unsigned operands_min, operands_max;
	unsigned scopes;
	const char *summary;
	/* Returns the exit status, having printed any error. */
	int (*run)(struct invocation *invocation);
};

extern const struct command mount_command, sync_command, umount_command, stats_command, ls_command;

/* Options may stand anywhere before "--", so this runs before the command is known. It accepts the options
 * in scopes. Clear the invocation whatever the result. */
int invocation_parse(struct invocation *invocation, int argc, char **argv, unsigned scopes,
		     struct afs_error *err);
/* Refuses options and operands that the command has no use for. */
int invocation_check(const struct invocation *invocation, const struct command *command,
		     struct afs_error *err);
void invocation_clear(struct invocation *invocation);
#define AUTO_INVOCATION __attribute__((cleanup(invocation_clear))) struct invocation

/* title is how the command is typed. */
void print_help(const char *title, const struct command *command);
void print_version(void);

/* Completes the settings and opens their store. Without has_default, an unnamed store is -EINVAL. */
int open_store(struct afs_settings *settings, bool has_default, struct afs_store **ret,
	       struct afs_error *err);

/* One line on standard output, safe for a terminal whatever the arguments hold. */
void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
void print_json(const json_t *value);
/* A member of a JSON object, or "" and 0. */
const char *text_of(const json_t *object, const char *name);
uint64_t count_of(const json_t *object, const char *name);

/* These print the error and return status. The second also points to the help of title. */
int report_error(const struct afs_error *err, int status);
int report_usage(const struct afs_error *err, const char *title, int status);
/* status, or EXIT_FAILURE if it was success and standard output could not be written. */
int finish_output(int status);
