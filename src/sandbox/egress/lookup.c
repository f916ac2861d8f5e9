#include "sandbox/egress/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <resolv.h>
#include <unistd.h>

#include "base/parallel.h"

#define THREADS_MAX 16
#define WAITING_MAX 256

struct job {
	struct afs_target target;
	bool may_search;
	int fd;
};

static void resolve(const struct job *job, struct afs_lookup *lookup)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *list = NULL;

	if (job->target.literal.size) {
		lookup->addresses[lookup->count++] = job->target.literal;
		return;
	}
	/* _res is this thread's own. A final dot would stop the search too, but miss /etc/hosts. */
	if (res_init() < 0)
		return;
	if (!job->may_search)
		_res.options &= ~(unsigned long)(RES_DEFNAMES | RES_DNSRCH);
	if (getaddrinfo(job->target.host, NULL, &hints, &list) != 0)
		return;
	for (const struct addrinfo *item = list; item && lookup->count < AFS_LOOKUP_ADDRESSES_MAX;
	     item = item->ai_next)
		lookup->count += afs_address_from_socket(item->ai_addr, &lookup->addresses[lookup->count]);
	freeaddrinfo(list);
}

static void run_job(void *data, void *unused G_GNUC_UNUSED)
{
	g_autofree struct job *job = data;
	struct pollfd abandoned = { .fd = job->fd };
	struct afs_lookup lookup = { 0 };

	if (poll(&abandoned, 1, 0) == 0)
		resolve(job, &lookup);
	send(job->fd, &lookup, sizeof(lookup), MSG_NOSIGNAL);
	close(job->fd);
}

static void *new_pool(void *unused G_GNUC_UNUSED)
{
	return g_thread_pool_new(run_job, NULL, THREADS_MAX, FALSE, NULL);
}

int afs_lookup_start(const struct afs_target *target, bool may_search)
{
	static GOnce once = G_ONCE_INIT;
	GThreadPool *pool = g_once(&once, new_pool, NULL);
	int fds[2];

	if (g_thread_pool_unprocessed(pool) >= WAITING_MAX)
		return -EAGAIN;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds) < 0)
		return -errno;

	struct job *job = g_new(struct job, 1);

	*job = (struct job){ *target, may_search, fds[1] };
	afs_pool_push(pool, job);
	return fds[0];
}
