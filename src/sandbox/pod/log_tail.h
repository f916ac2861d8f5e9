/* Copies to a descriptor the lines that any process adds to a log, through its rotations. */
#pragma once

#include <event2/event.h>

struct afs_log_tail;

/* Starts at the end of the log, which exists. Borrows fd. */
struct afs_log_tail *afs_log_tail_new(struct event_base *base, const char *path, int fd);
/* First copies what is left. */
void afs_log_tail_free(struct afs_log_tail *tail);
