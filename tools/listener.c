#include "listener.h"

#include <event2/util.h>

#include "base/cleanup.h"
#include "sandbox/egress/target.h"

int open_listener(const char *place, int usual_port, struct afs_error *err)
{
	struct afs_target target;
	struct sockaddr_storage address;

	if (!place || !afs_target_parse(afs_bytes_of_text(place), &target) || !target.literal.size ||
	    !target.port)
		return afs_fail(err, EINVAL, "give --listen ADDRESS:PORT, such as 127.0.0.1:%d", usual_port);

	socklen_t size = afs_address_to_socket(&target.literal, target.port, &address);
	AFS_AUTO_FD int fd = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0 ||
	    bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
		return afs_fail_errno(err, "listen on %s", place);
	return g_steal_fd(&fd);
}
