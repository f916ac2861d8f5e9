/* The part of JSON Schema that tools' arguments need. Threads: calls may share a schema. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* -EINVAL if schema has anything that afs_schema_apply() would not enforce. */
int afs_schema_vet(const json_t *schema, struct afs_error *err);

/* Checks args, an object, against a vetted schema. Fills in defaults, and makes integers of the likes of 3.0.
 * -EINVAL, in words for whoever wrote args. */
int afs_schema_apply(const json_t *schema, json_t *args, struct afs_error *err);
