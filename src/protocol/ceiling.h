/* The operator's policy, which no argument of a call can widen. Threads: it does not change once made. */
#pragma once

#include "sandbox/spec.h"

struct afs_ceiling {
	/* What a sandbox gets unless a call asks for less. It has no id, and is not yet prepared. */
	struct afs_spec *sandbox;
	int64_t timeout_max_ms;
	char *pod;            /* the volume of the pod whose session alone a call may name; or NULL */
	char *session_prefix; /* of every id that a call may name; may be empty */

	/* For code_runner. Each list is of strings as the operator typed them, ends with NULL, and may be
	 * empty. */
	char **uri_prefixes;       /* s3://BUCKET/PREFIX, that URIs may lie in besides the session's own */
	char **internal_names;     /* host names and domains to hide in output */
	char **internal_addresses; /* address ranges likewise */
	bool checks_code, redacts_output;
};

/* settings are complete. Takes sandbox, even if it fails. */
int afs_ceiling_new(const struct afs_settings *settings, struct afs_spec *sandbox, struct afs_ceiling **ret,
		    struct afs_error *err);
void afs_ceiling_free(struct afs_ceiling *ceiling);
AFS_DEFINE_AUTO(afs_ceiling, afs_ceiling_free)

/* ref is a session's id, with or without "@COMMIT". */
bool afs_ceiling_reaches(const struct afs_ceiling *ceiling, const char *ref);
/* Gives spec a new id, which is within reach. */
void afs_ceiling_name(const struct afs_ceiling *ceiling, struct afs_spec *spec);

/* A copy of the operator's spec, to narrow. The caller owns it. */
struct afs_spec *afs_ceiling_spec(const struct afs_ceiling *ceiling);
/* As afs_spec_set(), for a number. -EPERM: it is more than the operator's, which the message gives. */
int afs_ceiling_lower(const struct afs_ceiling *ceiling, struct afs_spec *spec, const char *option,
		      const char *value, struct afs_error *err);
/* Replaces what spec may reach with rules, an array of strings; an empty one leaves no network.
 * -EPERM: some rule is not among the operator's, which the message lists. */
int afs_ceiling_allow(const struct afs_ceiling *ceiling, struct afs_spec *spec, const json_t *rules,
		      struct afs_error *err);
