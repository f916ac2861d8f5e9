#include "fs/handshake.h"

#include <unistd.h>

/* HANDLE_KILLPRIV_V2 spares a getxattr on each write but a file's first. */
#define WANTED                                                                                               \
	(FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_PARALLEL_DIROPS | FUSE_CACHE_SYMLINKS | FUSE_MAX_PAGES |    \
	 FUSE_DO_READDIRPLUS | FUSE_HANDLE_KILLPRIV_V2)

/* ATOMIC_O_TRUNC needs OPEN requests. AUTO_INVAL_DATA drops a file's pages after our own writes. The
 * writeback cache would hide finished writes from us. */
#define UNWANTED                                                                                             \
	(FUSE_ATOMIC_O_TRUNC | FUSE_AUTO_INVAL_DATA | FUSE_WRITEBACK_CACHE | FUSE_HANDLE_KILLPRIV |          \
	 FUSE_READDIRPLUS_AUTO)

void afs_handshake_amend(const struct fuse_init_in *offer, bool sees_opens, struct fuse_init_out *reply)
{
	reply->flags = (reply->flags & ~(uint32_t)UNWANTED) | (offer->flags & WANTED);
	if (sees_opens)
		reply->flags |= offer->flags & FUSE_ATOMIC_O_TRUNC;
	reply->max_write = AFS_TRANSFER_MAX;
	reply->max_pages = (uint16_t)(AFS_TRANSFER_MAX / (size_t)getpagesize());
	/* Reads that wait on the bucket must not use up the slots of those that need not, and a kernel that
	 * thinks us congested holds mapped pages back. It lowers both for an ordinary user. */
	reply->max_background = UINT16_MAX;
	reply->congestion_threshold = UINT16_MAX;
}
