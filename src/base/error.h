/* Functions return 0 or a negative errno, and describe a failure in a buffer that the caller supplies. */
#pragma once

#include <errno.h>

struct afs_error {
	int code;      /* a positive errno, for the kernel and for callers */
	char msg[512]; /* for the person */
};

void afs_error_set(struct afs_error *err, int code, int with_strerror, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
void afs_error_prefix(struct afs_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Inline, so that the compiler and the analyser see that a failure is never 0. */
static inline int afs_error_result(const struct afs_error *err)
{
	int result = -err->code;

	return result < 0 ? result : -EIO;
}

/* These yield -err->code. afs_fail() takes the whole message, afs_fail_errno() appends errno's text to it,
 * and afs_wrap() puts "context: " before the message that err already has. */
#define afs_fail(err, code, ...) (afs_error_set((err), (code), 0, __VA_ARGS__), afs_error_result(err))
#define afs_fail_errno(err, ...) (afs_error_set((err), errno, 1, __VA_ARGS__), afs_error_result(err))
#define afs_wrap(err, ...) (afs_error_prefix((err), __VA_ARGS__), afs_error_result(err))
