#include "control/wire.h"

#include <fcntl.h>
#include <sys/time.h>
#include <sys/un.h>

#include "base/bytes.h"

#define MESSAGE_BYTES_MAX AFS_MIB

void afs_control_set_timeout(int fd, int seconds)
{
	struct timeval limit = { .tv_sec = seconds };

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

int afs_control_socket(const char *dir, bool listening)
{
	AFS_AUTO_FD int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return -errno;

	AFS_AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const struct sockaddr *generic = (const struct sockaddr *)&address;

	if (fd < 0)
		return -errno;
	/* An address has room for only 107 bytes. */
	g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" AFS_CONTROL_SOCKET,
		   dir_fd);
	if (!listening)
		afs_control_set_timeout(fd, AFS_CONTROL_PROMPT_S);
	if (listening ? bind(fd, generic, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0
		      : connect(fd, generic, sizeof(address)) < 0)
		return -errno;
	return g_steal_fd(&fd);
}

int afs_control_listen(const char *dir, struct afs_error *err)
{
	int fd = afs_control_socket(dir, true);

	return fd < 0 ? afs_fail(err, -fd, "make a socket in %s: %s", dir, g_strerror(-fd)) : fd;
}

json_t *afs_control_refusal(const struct afs_error *err)
{
	return json_pack("{s:o, s:i}", "error", afs_json_text(err->msg), "errno", err->code);
}

int afs_control_check(const json_t *message, struct afs_error *err)
{
	const char *text = NULL;
	int code = 0;

	if (json_unpack((json_t *)message, "{s:s, s:i}", "error", &text, "errno", &code) < 0)
		return 0;
	return afs_fail(err, code > 0 ? code : EIO, "%s", text);
}

struct ucred afs_control_peer(int fd)
{
	struct ucred peer = { .pid = 0, .uid = (uid_t)-1, .gid = (gid_t)-1 };
	socklen_t size = sizeof(peer);

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	return peer;
}

int afs_control_descriptor(const json_t *message)
{
	const json_t *number = json_object_get(message, AFS_CONTROL_DESCRIPTOR);

	return json_is_integer(number) ? (int)json_integer_value(number) : -1;
}

/* With room for exactly one descriptor: the kernel closes any more. */
#define RIGHTS_BYTES CMSG_LEN(sizeof(int))

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static ssize_t send_text(int fd, const char *text, int passed_fd)
{
	union rights rights = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ (char *)text, strlen(text) },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = passed_fd < 0 ? 0 : RIGHTS_BYTES };

	rights.header = (struct cmsghdr){ .cmsg_len = RIGHTS_BYTES,
					  .cmsg_level = SOL_SOCKET,
					  .cmsg_type = SCM_RIGHTS };
	memcpy(rights.bytes + CMSG_LEN(0), &passed_fd, sizeof(passed_fd));
	return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));
}

/* Takes a descriptor only while *passed_fd has none. */
static ssize_t receive_text(int fd, void *buffer, size_t size, int *passed_fd)
{
	union rights rights;
	struct msghdr message = { .msg_iov = &(struct iovec){ buffer, size },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = *passed_fd < 0 ? RIGHTS_BYTES : 0 };
	ssize_t n = TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_CMSG_CLOEXEC));

	if (n > 0 && message.msg_controllen == RIGHTS_BYTES && rights.header.cmsg_type == SCM_RIGHTS)
		memcpy(passed_fd, rights.bytes + CMSG_LEN(0), sizeof(*passed_fd));
	return n;
}

int afs_control_send(int fd, const json_t *message, struct afs_error *err)
{
	g_autofree char *text = json_dumps(message, JSON_COMPACT);
	g_autofree char *line = g_strconcat(text, "\n", NULL);

	for (const char *rest = line; *rest;) {
		ssize_t n = send_text(fd, rest, rest == line ? afs_control_descriptor(message) : -1);

		if (n < 0)
			return afs_fail_errno(err, "write to the control socket");
		rest += n;
	}
	return 0;
}

/* The ends take turns, so nothing ever follows a line's end. */
int afs_control_receive(int fd, json_t **ret, struct afs_error *err)
{
	g_autoptr(GString) line = g_string_new(NULL);
	AFS_AUTO_FD int passed_fd = -1;

	while (line->len == 0 || line->str[line->len - 1] != '\n') {
		char chunk[4096];
		ssize_t n = receive_text(fd, chunk, sizeof(chunk), &passed_fd);

		if (n < 0 && errno == EAGAIN)
			return afs_fail(err, ETIMEDOUT, "the control socket is silent");
		if (n <= 0)
			return afs_fail(err, ECONNRESET, "the control socket closed");
		if (line->len + (size_t)n > MESSAGE_BYTES_MAX)
			return afs_fail(err, EBADMSG, "a control message is over 1 MiB");
		g_string_append_len(line, chunk, n);
	}

	g_autoptr(json_t) message = json_loadb(line->str, line->len, 0, NULL);

	if (!json_is_object(message))
		return afs_fail(err, EBADMSG, "a control message must be one JSON object on a line");
	/* The sender's number would name some other file here. */
	json_object_del(message, AFS_CONTROL_DESCRIPTOR);
	if (passed_fd >= 0)
		json_object_set_new(message, AFS_CONTROL_DESCRIPTOR, json_integer(g_steal_fd(&passed_fd)));
	*ret = g_steal_pointer(&message);
	return 0;
}
