/* Only libc, because a sandbox's init has nothing else. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct afs_error *err, const char *cause)
{
	size_t used = strlen(err->msg), room = sizeof(err->msg) - used;

	if (room > sizeof(": "))
		snprintf(err->msg + used, room, ": %.*s", (int)(room - sizeof(": ")), cause);
}

void afs_error_set(struct afs_error *err, int code, int with_strerror, const char *format, ...)
{
	char buffer[128];
	va_list args;

	va_start(args, format);
	vsnprintf(err->msg, sizeof(err->msg), format, args);
	va_end(args);
	err->code = code;
	if (with_strerror)
		append_cause(err, strerror_r(code, buffer, sizeof(buffer)));
}

void afs_error_prefix(struct afs_error *err, const char *format, ...)
{
	struct afs_error cause = *err;
	va_list args;

	va_start(args, format);
	vsnprintf(err->msg, sizeof(err->msg), format, args);
	va_end(args);
	append_cause(err, cause.msg);
}
