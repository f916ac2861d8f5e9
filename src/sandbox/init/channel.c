/* Moves bytes between the wire and the descriptors of commands and connections. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "sandbox/init/init.h"

struct afs_wire init_wire = { .fd = STDIN_FILENO, .size_max = AFS_WIRE_START_MAX };
struct channel *init_channels;

int64_t init_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void init_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

struct channel *channel_new(uint32_t id)
{
	struct channel *channel = malloc(sizeof(*channel));

	if (!channel)
		abort();
	*channel = (struct channel){ .next = init_channels,
				     .id = id,
				     .input_fd = -1,
				     .output_fds = { -1, -1 },
				     .command.failure_fd = -1 };
	init_channels = channel;
	return channel;
}

struct channel *channel_find(uint32_t id)
{
	struct channel *channel = init_channels;

	while (channel && channel->id != id)
		channel = channel->next;
	return channel;
}

void channel_say(const struct channel *channel, enum afs_frame_type type, uint32_t value)
{
	afs_wire_put(&init_wire, (struct afs_frame){ .type = type, .channel = channel->id, .value = value });
}

bool channel_is_connection(const struct channel *channel)
{
	return channel->id & AFS_WIRE_CONNECTION;
}

bool channel_has_output(const struct channel *channel)
{
	return channel->output_fds[0] >= 0 || channel->output_fds[1] >= 0;
}

/* Room for a chunk of each stream, so that a busy one cannot starve the other. */
bool channel_may_read(const struct channel *channel)
{
	return channel->unacknowledged + INIT_OUTPUTS * AFS_WIRE_CHUNK <= AFS_WIRE_WINDOW;
}

size_t channel_read(struct channel *channel, unsigned stream)
{
	static char chunk[AFS_WIRE_CHUNK];
	size_t room = MIN(sizeof(chunk), AFS_WIRE_WINDOW - channel->unacknowledged);

	if (channel->output_fds[stream] < 0 || room == 0)
		return 0;

	ssize_t n = read(channel->output_fds[stream], chunk, room);

	if (n > 0) {
		afs_wire_put(&init_wire,
			     (struct afs_frame){ AFS_FRAME_DATA, channel->id, stream, (uint32_t)n, chunk });
		channel->unacknowledged += (uint32_t)n;
		return (size_t)n;
	}
	if (n == 0 || errno != EAGAIN) {
		init_close(&channel->output_fds[stream]);
		if (channel_is_connection(channel))
			channel_say(channel, AFS_FRAME_END, 0);
	}
	return 0;
}

void channel_write(struct channel *channel)
{
	long n = channel->input_fd < 0 ? -EPIPE : afs_queue_write(&channel->input, channel->input_fd);

	if (n > 0)
		channel_say(channel, AFS_FRAME_ACK, (uint32_t)n);
	if (n >= 0 && (channel->input.size || !channel->input_ends))
		return;
	if (channel_is_connection(channel))
		shutdown(channel->input_fd, SHUT_WR);
	init_close(&channel->input_fd);
	afs_queue_clear(&channel->input);
}

void channel_close(struct channel *channel)
{
	struct channel **link = &init_channels;

	while (*link != channel)
		link = &(*link)->next;
	*link = channel->next;
	channel_say(channel, AFS_FRAME_CLOSE, 0);
	init_close(&channel->input_fd);
	init_close(&channel->output_fds[0]);
	init_close(&channel->output_fds[1]);
	init_close(&channel->command.failure_fd);
	afs_queue_clear(&channel->input);
	free(channel);
}
