/* Quantities and lists as people type them. */
#pragma once

#include <stdint.h>

/* "4096", "512M", "4Gi", "1.5 GiB". K, M, G, T, P and E are powers of 1024, in either case and with or
 * without "i" and "B". -EINVAL: not a size. -ERANGE: over 64 bits. */
int afs_size_parse(const char *text, uint64_t *ret_bytes);

/* "90s", "7d", "1h30m", "1.5 H", "250ms". Units are ms, s, m, h, d and w; only 0 needs none.
 * -EINVAL: not a duration. -ERANGE: over a hundred years. */
int afs_duration_parse(const char *text, int64_t *ret_ms);

/* The words of text, which may be NULL, between commas and white space. The caller frees them. */
char **afs_list_parse(const char *text);

/* As in 2026-01-31T12:00:00Z. The caller frees it. */
char *afs_time_format(int64_t ms);
