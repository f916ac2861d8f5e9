#include "base/error.h"

#include <glib.h>
#include <stdarg.h>

static void append_cause(struct afs_error *err, const char *cause)
{
	g_strlcat(err->msg, ": ", sizeof(err->msg));
	g_strlcat(err->msg, cause, sizeof(err->msg));
}

void afs_error_set(struct afs_error *err, int code, int with_strerror, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_vsnprintf(err->msg, sizeof(err->msg), format, args);
	va_end(args);
	err->code = code;
	if (with_strerror)
		append_cause(err, g_strerror(code));
}

void afs_error_prefix(struct afs_error *err, const char *format, ...)
{
	struct afs_error cause = *err;
	va_list args;

	va_start(args, format);
	g_vsnprintf(err->msg, sizeof(err->msg), format, args);
	va_end(args);
	append_cause(err, cause.msg);
}
