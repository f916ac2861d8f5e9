/* A borrowed run of bytes. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

#define AFS_KIB ((uint64_t)1 << 10)
#define AFS_MIB ((uint64_t)1 << 20)
#define AFS_GIB ((uint64_t)1 << 30)

struct afs_bytes {
	const uint8_t *data;
	size_t size;
};

static inline struct afs_bytes afs_bytes_at(const void *data, size_t size)
{
	return (struct afs_bytes){ data, size };
}

static inline struct afs_bytes afs_bytes_of_text(const char *text)
{
	return afs_bytes_at(text, strlen(text));
}

static inline struct afs_bytes afs_bytes_of(GBytes *bytes)
{
	return afs_bytes_at(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

/* The size of the UTF-8 byte-order mark that some editors start a file with, or 0. */
static inline size_t afs_bom_size(struct afs_bytes text)
{
	return text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static inline const char *afs_skip_bom(const char *text)
{
	return text + afs_bom_size(afs_bytes_at(text, strnlen(text, 3)));
}

/* Orders as memcmp does; a prefix sorts first. */
static inline int afs_bytes_compare(struct afs_bytes a, struct afs_bytes b)
{
	size_t common = MIN(a.size, b.size);
	int order = common ? memcmp(a.data, b.data, common) : 0;

	return order ? order : (a.size > b.size) - (a.size < b.size);
}
