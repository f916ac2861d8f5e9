/* Turns what --image names into a directory. Needs libarchive. */
#pragma once

#include "base/error.h"

/* In an unpacked image: its variables, as a JSON object. */
#define AFS_IMAGE_ENV ".image-env.json"

/* source is a directory, a root tarball, a `docker save` or an OCI archive. Archives are unpacked once,
 * under state_dir. The caller frees *ret_dir, which is absolute. */
int afs_image_resolve(const char *state_dir, const char *source, char **ret_dir, struct afs_error *err);
