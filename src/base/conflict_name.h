/* What a version is called that could not have its own name. */
#pragma once

/* report.conflict-TAG.csv for report.csv, cut to NAME_MAX. The caller frees it. */
char *afs_conflict_name(const char *name, const char *tag);
