/* What becomes of a workspace's names elsewhere. */
#pragma once

/* As a filesystem that ignores case and Unicode's form would see it. The caller frees it. */
char *afs_name_fold(const char *name);

/* Why path cannot be part of an object's key, or NULL. Its length is not judged. */
const char *afs_why_unfit_for_key(const char *path);
