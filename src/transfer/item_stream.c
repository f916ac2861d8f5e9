/* Each record is a header and a body. Both ends are on one host, so numbers are in its byte order. */
#include "transfer/item_stream.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#define BODY_MAX AFS_MIB
#define SEND_BYTES (128 * AFS_KIB)
#define READ_BUFFER_BYTES (2 * BODY_MAX)
#define POLL_MS 100

/* A type below these is an afs_item_kind, and begins an item. Its body is the path and the target, each with
 * its NUL. */
enum {
	RECORD_DATA = 16, /* number: the offset */
	RECORD_END,
	RECORD_DONE,
	RECORD_FAILED, /* number: an errno; body: the message */
};

struct header {
	uint32_t type, body_size;
	uint64_t number;
	int64_t seconds;
	uint32_t nanoseconds, mode;
};

int afs_item_writer_flush(struct afs_item_writer *writer, struct afs_error *err)
{
	for (size_t done = 0; done < writer->buffer->len;) {
		writer->has_sent = true;

		ssize_t n = TEMP_FAILURE_RETRY(send(writer->fd, writer->buffer->data + done,
						    writer->buffer->len - done, MSG_NOSIGNAL));

		if (n < 0)
			return afs_fail_errno(err, "send files to the session's writer");
		done += (size_t)n;
	}
	g_byte_array_set_size(writer->buffer, 0);
	return 0;
}

static int put(struct afs_item_writer *writer, struct header header, struct afs_bytes body,
	       struct afs_error *err)
{
	header.body_size = (uint32_t)body.size;
	g_byte_array_append(writer->buffer, (const uint8_t *)&header, sizeof(header));
	g_byte_array_append(writer->buffer, body.data, (guint)body.size);
	return writer->buffer->len >= SEND_BYTES ? afs_item_writer_flush(writer, err) : 0;
}

int afs_item_writer_begin(struct afs_item_writer *writer, const struct afs_item *item, struct afs_error *err)
{
	g_autoptr(GString) body = g_string_new(item->path);
	struct header header = { .type = item->kind,
				 .number = item->size,
				 .seconds = item->mtime.tv_sec,
				 .nanoseconds = (uint32_t)item->mtime.tv_nsec,
				 .mode = item->mode };

	g_string_append(g_string_append_c(body, '\0'), item->target ?: "");
	return put(writer, header, afs_bytes_at(body->str, body->len + 1), err);
}

int afs_item_writer_write(struct afs_item_writer *writer, uint64_t offset, struct afs_bytes data,
			  struct afs_error *err)
{
	int rc = 0;

	for (size_t done = 0; rc == 0 && done < data.size; done += BODY_MAX)
		rc = put(writer, (struct header){ .type = RECORD_DATA, .number = offset + done },
			 afs_bytes_at(data.data + done, MIN(data.size - done, BODY_MAX)), err);
	return rc;
}

int afs_item_writer_end(struct afs_item_writer *writer, struct afs_error *err)
{
	return put(writer, (struct header){ .type = RECORD_END }, afs_bytes_of_text(""), err);
}

int afs_item_writer_close(struct afs_item_writer *writer, const struct afs_error *failure,
			  struct afs_error *err)
{
	struct header header = { .type = failure ? RECORD_FAILED : RECORD_DONE,
				 .number = failure ? (uint64_t)failure->code : 0 };
	int rc = put(writer, header, afs_bytes_of_text(failure ? failure->msg : ""), err);

	return rc < 0 ? rc : afs_item_writer_flush(writer, err);
}

struct reader {
	int fd;
	struct afs_call *call;
	struct afs_ingest *ingest;
	uint8_t *buffer;
	size_t start, end;
	bool in_item;
};

static int fail_malformed(const struct reader *reader)
{
	return afs_fail(&reader->call->err, EBADMSG, "the stream of files is malformed");
}

static int read_more(struct reader *reader)
{
	struct afs_call *call = reader->call;

	do {
		if (call->abandoned && call->abandoned(call->arg))
			return afs_fail(&call->err, EINTR, "the session is being unmounted");
	} while (poll(&(struct pollfd){ .fd = reader->fd, .events = POLLIN }, 1, POLL_MS) <= 0);

	ssize_t n = TEMP_FAILURE_RETRY(
		read(reader->fd, reader->buffer + reader->end, READ_BUFFER_BYTES - reader->end));

	if (n <= 0)
		return afs_fail(&call->err, EBADMSG, "the stream of files was cut short");
	reader->end += (size_t)n;
	return 0;
}

/* The next size bytes, good until the next call; or NULL. */
static const uint8_t *take(struct reader *reader, size_t size)
{
	if (reader->end - reader->start < size) {
		reader->end -= reader->start;
		memmove(reader->buffer, reader->buffer + reader->start, reader->end);
		reader->start = 0;
	}
	while (reader->end - reader->start < size)
		if (read_more(reader) < 0)
			return NULL;
	reader->start += size;
	return reader->buffer + reader->start - size;
}

static int begin_item(struct reader *reader, const struct header *header, const char *body)
{
	if (!header->body_size || body[header->body_size - 1] || strlen(body) + 1 == header->body_size)
		return fail_malformed(reader);
	reader->in_item = true;
	return afs_ingest_begin(reader->ingest,
				&(struct afs_item){ .kind = header->type,
						    .path = body,
						    .target = body + strlen(body) + 1,
						    .mode = header->mode,
						    .size = header->number,
						    .mtime = { header->seconds, header->nanoseconds } });
}

/* 1 after the last record. */
static int apply_record(struct reader *reader, const struct header *header, const uint8_t *body)
{
	if (header->type == RECORD_FAILED)
		return afs_fail(&reader->call->err, (int)CLAMP(header->number, 1, EHWPOISON), "%.*s",
				(int)header->body_size, (const char *)body);
	if (!reader->in_item && header->type < AFS_ITEM_KINDS)
		return begin_item(reader, header, (const char *)body);
	if (!reader->in_item && header->type == RECORD_DONE)
		return afs_ingest_finish(reader->ingest) ?: 1;
	if (reader->in_item && header->type == RECORD_DATA)
		return afs_ingest_write(reader->ingest, header->number,
					afs_bytes_at(body, header->body_size));
	if (!reader->in_item || header->type != RECORD_END)
		return fail_malformed(reader);
	reader->in_item = false;
	return afs_ingest_end(reader->ingest, NULL);
}

static int apply_next(struct reader *reader)
{
	struct header header;
	const uint8_t *bytes = take(reader, sizeof(header));

	if (!bytes)
		return afs_error_result(&reader->call->err);
	memcpy(&header, bytes, sizeof(header));
	if (header.body_size > BODY_MAX)
		return fail_malformed(reader);
	bytes = take(reader, header.body_size);
	return bytes ? apply_record(reader, &header, bytes) : afs_error_result(&reader->call->err);
}

int afs_fail_too_many_items(struct afs_error *err, uint64_t items_max)
{
	return afs_fail(err, EFBIG, "there are more than %" PRIu64 " entries: --max-entries raises the limit",
			items_max);
}

int afs_item_stream_apply(int fd, struct afs_ingest *ingest, uint64_t items_max, struct afs_call *call)
{
	g_autofree uint8_t *buffer = g_malloc(READ_BUFFER_BYTES);
	struct reader reader = { .fd = fd, .call = call, .ingest = ingest, .buffer = buffer };
	int rc = 0;

	while (rc == 0) {
		rc = apply_next(&reader);
		if (rc == 0 && afs_ingest_total(ingest) > items_max)
			return afs_fail_too_many_items(&call->err, items_max);
	}
	return MIN(rc, 0);
}
