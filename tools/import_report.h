/* For the commands that import. */
#pragma once

#include "transfer/source.h"

/* On standard error: what was left out or changed. */
void print_import_notes(const struct afs_source_report *report);
