/* goofys's command line and fstab entries, put into our words. */
#pragma once

#include <glib.h>

#include "base/error.h"

/* The caller frees *ret. It is a copy of argv unless that has --goofys, or goofys in the list of an -o. */
int goofys_translate(char *const *argv, char ***ret, struct afs_error *err);
/* From BUCKET[:PREFIX]. The caller frees it. */
char *goofys_source_to_url(const char *source);
