/* What the commands that serve a TCP port share. */
#pragma once

#include "base/error.h"

/* Returns a socket that listens at place, the value of --listen, which may be NULL. */
int open_listener(const char *place, int usual_port, struct afs_error *err);
