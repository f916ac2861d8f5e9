/* Copies to a descriptor the lines that any process adds to an audit log, through its rotations. */
#pragma once

#include <event2/event.h>

struct afs_audit_stream;

/* Starts at the end of the log, which exists. Borrows fd. */
struct afs_audit_stream *afs_audit_stream_new(struct event_base *base, const char *path, int fd);
/* First copies what is left. */
void afs_audit_stream_free(struct afs_audit_stream *stream);
