/* Gathers frames that lie close together into few requests, and starts those. They are guesses: nobody waits,
 * and those for which the fetcher has no room are not made. */
#pragma once

#include "workspace/reader.h"

struct afs_prefetch {
	struct afs_reader *reader;
	bool streaming; /* a long read of one file, which will want the frames that follow too */
	bool far_in;    /* and is past AFS_CACHE_AT_ONCE_BYTES */
	bool awaited;   /* a read waits for the first request, which may therefore push out fresher guesses */
	uint64_t position; /* how far the caller has come, in any unit */

	bool full;                 /* the fetcher has no room for more */
	uint64_t request_position; /* when the last request was begun: once full, where to go on from */
	char *key;
	uint64_t start, end;
};

void afs_prefetch_add(struct afs_prefetch *prefetch, const struct afs_ref *ref);
void afs_prefetch_flush(struct afs_prefetch *prefetch);

/* All of refs, an array of struct afs_ref in any order, which it sorts. Returns their stored size. */
uint64_t afs_prefetch_all(struct afs_reader *reader, GArray *refs);
