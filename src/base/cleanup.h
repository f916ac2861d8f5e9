/* Scope-bound resources. GLib's g_autofree, g_autoptr() and g_steal_pointer() cover the rest. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <unistd.h>

static inline void afs_closep(const int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

/* AFS_AUTO_FD int fd = open(...); hand it over with g_steal_fd(). */
#define AFS_AUTO_FD __attribute__((cleanup(afs_closep)))

/* AFS_AUTO(afs_store) *store = NULL; for a struct whose header has AFS_DEFINE_AUTO(afs_store, its_free). */
#define AFS_AUTO(tag) __attribute__((cleanup(tag##_cleanup))) struct tag
#define AFS_DEFINE_AUTO(tag, release)                                                                        \
	static inline void tag##_cleanup(struct tag **pointer)                                               \
	{                                                                                                    \
		release(*pointer);                                                                           \
	}

/* Holds a GMutex until the end of the scope. */
#define AFS_LOCKED(mutex)                                                                                    \
	G_GNUC_UNUSED g_autoptr(GMutexLocker) G_PASTE(locker_, __LINE__) = g_mutex_locker_new(mutex)
