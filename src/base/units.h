/* Quantities as people type them. */
#pragma once

#include <stdint.h>

/* "4096", "512M", "4Gi", "1.5 GiB". K, M, G, T, P and E are powers of 1024, in either case and with or
 * without "i" and "B". -EINVAL: not a size. -ERANGE: over 64 bits. */
int afs_size_parse(const char *text, uint64_t *ret_bytes);
