/* libfuse's low-level API, at the version that we write to, and the kernel's wire format. */
#pragma once

#define FUSE_USE_VERSION 314

#include <fuse_lowlevel.h>
#include <linux/fuse.h>
