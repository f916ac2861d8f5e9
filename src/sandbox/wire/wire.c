#include "sandbox/wire/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct header {
	uint32_t type, channel, value, size;
};

/* Before the strings: the directory, the arguments and the variables. */
struct start_header {
	uint32_t flags, window_size, arguments, variables;
};

static void *check_memory(void *memory)
{
	if (!memory)
		abort();
	return memory;
}

static uint8_t *queue_room(struct afs_queue *queue, size_t size)
{
	if (queue->start > 0 && queue->start >= queue->size) {
		memmove(queue->data, queue->data + queue->start, queue->size);
		queue->start = 0;
	}

	size_t end = queue->start + queue->size;

	if (end + size > queue->capacity) {
		queue->capacity = 2 * end + size;
		queue->data = check_memory(realloc(queue->data, queue->capacity));
	}
	return queue->data + end;
}

static void queue_drop(struct afs_queue *queue, size_t size)
{
	queue->start += size;
	queue->size -= size;
}

void afs_queue_add(struct afs_queue *queue, const void *data, size_t size)
{
	if (size == 0)
		return;
	memcpy(queue_room(queue, size), data, size);
	queue->size += size;
}

static long drop_written(struct afs_queue *queue, ssize_t n)
{
	if (n < 0)
		return errno == EAGAIN || errno == EINTR ? 0 : -errno;
	queue_drop(queue, (size_t)n);
	return n;
}

long afs_queue_write(struct afs_queue *queue, int fd)
{
	return queue->size ? drop_written(queue, write(fd, queue->data + queue->start, queue->size)) : 0;
}

void afs_queue_clear(struct afs_queue *queue)
{
	free(queue->data);
	*queue = (struct afs_queue){ 0 };
}

void afs_wire_put(struct afs_wire *wire, struct afs_frame frame)
{
	struct header header = { frame.type, frame.channel, frame.value, frame.size };

	afs_queue_add(&wire->out, &header, sizeof(header));
	afs_queue_add(&wire->out, frame.data, frame.size);
}

int afs_wire_flush(struct afs_wire *wire)
{
	struct afs_queue *out = &wire->out;
	long n = out->size
			 ? drop_written(out, send(wire->fd, out->data + out->start, out->size, MSG_NOSIGNAL))
			 : 0;

	return n < 0 ? (int)n : 0;
}

int afs_wire_fill(struct afs_wire *wire)
{
	size_t size = AFS_WIRE_CHUNK + sizeof(struct header);
	ssize_t n = read(wire->fd, queue_room(&wire->in, size), size);

	if (n < 0)
		return errno == EAGAIN || errno == EINTR ? 0 : -errno;
	wire->in.size += (size_t)n;
	return n ? 0 : -ECONNRESET;
}

int afs_wire_take(struct afs_wire *wire, struct afs_frame *ret)
{
	struct header header;

	if (wire->in.size < sizeof(header))
		return 0;

	const uint8_t *at = wire->in.data + wire->in.start;

	memcpy(&header, at, sizeof(header));
	if (header.type == 0 || header.type >= AFS_FRAME_TYPES || header.size > wire->size_max)
		return -EBADMSG;
	if (wire->in.size - sizeof(header) < header.size)
		return 0;
	*ret = (struct afs_frame){ header.type, header.channel, header.value, header.size,
				   at + sizeof(header) };
	queue_drop(&wire->in, sizeof(header) + header.size);
	return 1;
}

void afs_wire_close(struct afs_wire *wire)
{
	if (wire->fd >= 0)
		close(wire->fd);
	wire->fd = -1;
	afs_queue_clear(&wire->in);
	afs_queue_clear(&wire->out);
}

static uint32_t add_strings(struct afs_queue *queue, char *const *strings)
{
	uint32_t count = 0;

	for (; strings && strings[count]; count++)
		afs_queue_add(queue, strings[count], strlen(strings[count]) + 1);
	return count;
}

int afs_wire_put_start(struct afs_wire *wire, uint32_t channel, const struct afs_start *start)
{
	struct start_header header = { .flags = start->flags, .window_size = start->window_size };
	struct afs_queue body = { 0 };

	afs_queue_add(&body, &header, sizeof(header));
	afs_queue_add(&body, start->workdir, strlen(start->workdir) + 1);
	header.arguments = add_strings(&body, start->argv);
	header.variables = add_strings(&body, start->environment);
	memcpy(body.data, &header, sizeof(header));

	bool fits = body.size <= AFS_WIRE_START_MAX;

	if (fits)
		afs_wire_put(wire, (struct afs_frame){ AFS_FRAME_START, channel, 0, (uint32_t)body.size,
						       body.data });
	afs_queue_clear(&body);
	return fits ? 0 : -E2BIG;
}

/* Fills list and ends it with NULL. Returns the text that follows. */
static char *split_strings(char *text, size_t count, char **list)
{
	for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
		list[i] = text;
	list[count] = NULL;
	return text;
}

struct afs_start *afs_start_parse(const struct afs_frame *frame)
{
	struct start_header header;

	if (frame->size <= sizeof(header))
		return NULL;
	memcpy(&header, frame->data, sizeof(header));

	const char *text = (const char *)frame->data + sizeof(header);
	size_t size = frame->size - sizeof(header), strings = 0;

	for (size_t i = 0; i < size; i++)
		strings += !text[i];
	if (text[size - 1] || !header.arguments ||
	    strings != 1 + (uint64_t)header.arguments + header.variables)
		return NULL;

	struct afs_start *start =
		check_memory(malloc(sizeof(*start) + (strings + 1) * sizeof(char *) + size));
	char **argv = (char **)(start + 1), **environment = argv + header.arguments + 1;
	char *workdir = memcpy(argv + strings + 1, text, size);

	split_strings(split_strings(workdir + strlen(workdir) + 1, header.arguments, argv), header.variables,
		      environment);
	*start = (struct afs_start){ header.flags, header.window_size, workdir, argv, environment };
	return start;
}
