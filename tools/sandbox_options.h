/* The spec's options on the command line, and what the sandbox commands share. */
#pragma once

#include <stdio.h>

#include "cli.h"
#include "sandbox/spec.h"

#define SANDBOX_OPTIONS_MAX 48

extern const struct command sandbox_ls_command, sandbox_inspect_command, sandbox_stats_command;
extern const struct command sandbox_pause_command, sandbox_resume_command, sandbox_rm_command;

/* Fills options, which has room for SANDBOX_OPTIONS_MAX, with own and then the spec's of those uses. One of
 * own hides the spec's of the same name. */
void offer_spec_options(struct command_option *options, const struct command_option *own, unsigned uses);
/* Applies those that were given, in the order given. */
int apply_spec_options(struct afs_spec *spec, unsigned uses, struct afs_error *err);
/* A new object with the last value of each that was given. */
json_t *given_spec_options(void);

/* One line on stream for a sandbox that has started, and any warnings on standard error. */
void announce_sandbox(FILE *stream, const json_t *description);
/* -EIO unless the outcome of a removal is durable. */
int check_saved(const json_t *outcome, struct afs_error *err);
