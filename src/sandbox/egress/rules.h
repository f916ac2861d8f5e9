/* A network (network.h) in the form that judges connections. Nothing here touches the network. */
#pragma once

#include <jansson.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "sandbox/egress/target.h"

/* HOST[:PORT], *.DOMAIN[:PORT], *[:PORT], or for an internal mirror HOST:PORT@RANGE. */
struct afs_rule {
	char *text;
	struct afs_target target; /* for a wildcard, the domain, or no host at all */
	bool is_wildcard, is_mirror;
	struct afs_address_range range; /* a mirror's */
};

struct afs_rules {
	GArray *allow, *deny;         /* of struct afs_rule */
	GArray *deny_addresses;       /* of struct afs_address_range */
	struct afs_target upstream;   /* its port is 0 if there is none */
	char *upstream_authorization; /* the header's value, or NULL */
};

struct afs_refusal {
	const char *reason; /* static, for programs */
	char message[768];
};

/* -EINVAL, naming the rule at fault. */
int afs_rules_new(const json_t *network, struct afs_rules **ret, struct afs_error *err);
void afs_rules_free(struct afs_rules *rules);
AFS_DEFINE_AUTO(afs_rules, afs_rules_free)

/* These return the rule that allows the connection, or else NULL and fill refusal.
 * A name is judged before it is resolved. That gives a mirror's rule only if no other matches. */
const struct afs_rule *afs_rules_judge_name(const struct afs_rules *rules, const struct afs_target *target,
					    struct afs_refusal *refusal);
/* Judges the name too. own is as from afs_own_addresses(). */
const struct afs_rule *afs_rules_judge_address(const struct afs_rules *rules, const struct afs_target *target,
					       const struct afs_address *address, const GArray *own,
					       struct afs_refusal *refusal);

void afs_refuse(struct afs_refusal *refusal, const char *reason, const char *format, ...) G_GNUC_PRINTF(3, 4);
