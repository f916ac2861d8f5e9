/* Items on their way from the process that reads a source to the one that has the workspace open. */
#pragma once

#include "transfer/ingest.h"

struct afs_item_writer {
	int fd;             /* a stream socket, borrowed */
	GByteArray *buffer; /* borrowed */
	bool has_sent;
};

/* As the calls of ingest.h. They fail only when the reader has gone. */
int afs_item_writer_begin(struct afs_item_writer *writer, const struct afs_item *item, struct afs_error *err);
int afs_item_writer_write(struct afs_item_writer *writer, uint64_t offset, struct afs_bytes data,
			  struct afs_error *err);
int afs_item_writer_end(struct afs_item_writer *writer, struct afs_error *err);
int afs_item_writer_flush(struct afs_item_writer *writer, struct afs_error *err);
/* Ends the stream, and flushes it. With a failure, the reader fails with that. */
int afs_item_writer_close(struct afs_item_writer *writer, const struct afs_error *failure,
			  struct afs_error *err);

/* Reads an untrusted stream into ingest, whose call is given, and finishes that. It makes no more than about
 * items_max names. A stream that was not closed is -EBADMSG. */
int afs_item_stream_apply(int fd, struct afs_ingest *ingest, uint64_t items_max, struct afs_call *call);

int afs_fail_too_many_items(struct afs_error *err, uint64_t items_max);
