/* Two commits, by name, and what differs between them. It needs libgit2. */
#pragma once

#include "host/host.h"
#include "transfer/patch.h"

#define AFS_COMPARISON_BYTES_DEFAULT (512 * AFS_MIB) /* of changed files, that a patch may read */

struct afs_comparison {
	struct afs_reader *reader;      /* one for both, since they have most pages in common */
	struct afs_workspace *sides[2]; /* before and after */
	struct afs_changes *changes;
};

/* Takes paths as people give them. *ret is NULL for the whole workspace. */
int afs_comparison_paths(const char *const *given, size_t count, GStrv *ret, struct afs_error *err);

/* Without all, it leaves out what the first commit's .gitignore files ignore. */
int afs_comparison_open(const struct afs_host *host, const struct afs_ref_name refs[2], GStrv paths, bool all,
			struct afs_comparison **ret, struct afs_error *err);
void afs_comparison_free(struct afs_comparison *comparison);
AFS_DEFINE_AUTO(afs_comparison, afs_comparison_free)

/* counts may be NULL. */
json_t *afs_change_to_json(const struct afs_change *change, const struct afs_line_counts *counts);
/* Sets name in object, and returns that. JSON holds only Unicode, so other bytes are also given exactly, as
 * NAME_base64. */
json_t *afs_json_with_bytes(json_t *object, const char *name, const char *bytes);
