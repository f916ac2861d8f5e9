/* The forms in which agentfs diff prints changes. */
#pragma once

#include "cli.h"
#include "host/comparison.h"

struct diff_style {
	bool terminal; /* what would control it is shown as \xNN */
	bool color;
};

/* For struct afs_patch_request, with a struct diff_style as arg. */
bool print_patch_line(void *arg, enum afs_patch_line kind, struct afs_bytes line);
void print_name_status(const struct afs_changes *changes, bool nul_ended);
void print_stat(const struct afs_changes *changes, const struct afs_line_counts *counts,
		const struct diff_style *style);
/* counts may be NULL. */
json_t *changes_to_json(const struct afs_changes *changes, const struct afs_line_counts *counts);
/* On standard error: what was left out, and what needs a look. */
void print_remarks(const struct afs_changes *changes);
