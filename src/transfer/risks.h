/* Changes that could make a host run something once they are applied. */
#pragma once

#include "transfer/changes.h"

/* Those that show in the change itself. */
unsigned afs_risks_of(const struct afs_change *change);

/* One word for programs, and a phrase for people. */
const char *afs_risk_name(enum afs_risk risk);
const char *afs_risk_description(enum afs_risk risk);
