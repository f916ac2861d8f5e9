/* The keys and values of the tree. Every key is an inode number, a kind and a suffix, so all that
 * belongs to one inode lies together. */
#pragma once

#include <limits.h>
#include <time.h>

#include "workspace/frame.h"

enum afs_key_kind {
	AFS_KEY_INODE = 'A',   /* -> struct afs_inode */
	AFS_KEY_EXTENT = 'E',  /* end offset -> struct afs_extent */
	AFS_KEY_LISTING = 'L', /* inverted cookie -> inode, type and name */
	AFS_KEY_NAME = 'N',    /* name -> inode, type and cookie */
	AFS_KEY_ORPHAN = 'O',  /* under inode 0: an inode that has no name but was in use */
	AFS_KEY_PARENT = 'P',  /* directory and cookie of one link */
	AFS_KEY_NOTE = 'R',    /* under inode 0: whose it is, and a name -> value */
	AFS_KEY_TARGET = 'T',  /* -> a symbolic link's text */
	AFS_KEY_XATTR = 'X',   /* name -> value */
};

#define AFS_KEY_PREFIX_SIZE 9
#define AFS_KEY_SUFFIX_MAX 1024
#define AFS_FIRST_COOKIE 3 /* after "." and ".." */

struct afs_key {
	size_t size;
	uint8_t data[AFS_KEY_PREFIX_SIZE + AFS_KEY_SUFFIX_MAX];
};

/* Each fills key and returns its bytes. */
struct afs_bytes afs_key(struct afs_key *key, uint64_t ino, enum afs_key_kind kind);
struct afs_bytes afs_key_numbered(struct afs_key *key, uint64_t ino, enum afs_key_kind kind, uint64_t number);
struct afs_bytes afs_key_named(struct afs_key *key, uint64_t ino, enum afs_key_kind kind, const char *name);
struct afs_bytes afs_key_add_number(struct afs_key *key, uint64_t number);
struct afs_bytes afs_key_add_text(struct afs_key *key, const char *text);

/* For keys of at least AFS_KEY_PREFIX_SIZE bytes, which pages and journals ensure. */
uint64_t afs_key_ino(struct afs_bytes key);
enum afs_key_kind afs_key_kind(struct afs_bytes key);
struct afs_bytes afs_key_suffix(struct afs_bytes key);
/* The index-th number of the suffix, or 0 if it has none. */
uint64_t afs_key_number(struct afs_bytes key, size_t index);

static inline bool afs_key_size_is_valid(size_t size)
{
	return size >= AFS_KEY_PREFIX_SIZE && size <= AFS_KEY_PREFIX_SIZE + AFS_KEY_SUFFIX_MAX;
}

/* afs_bytes_compare(), with the prefix compared in registers: every operation makes hundreds of these. */
static inline int afs_key_compare(struct afs_bytes a, struct afs_bytes b)
{
	uint64_t a_ino, b_ino;

	memcpy(&a_ino, a.data, sizeof(a_ino));
	memcpy(&b_ino, b.data, sizeof(b_ino));
	if (a_ino != b_ino)
		return GUINT64_FROM_BE(a_ino) < GUINT64_FROM_BE(b_ino) ? -1 : 1;
	if (a.data[sizeof(a_ino)] != b.data[sizeof(b_ino)])
		return a.data[sizeof(a_ino)] - b.data[sizeof(b_ino)];
	return afs_bytes_compare(a, b);
}

/* Room for any value but a link's text or an extended attribute. */
struct afs_value {
	uint8_t data[AFS_REF_ENCODED_MAX + 64];
};

struct afs_usage {
	uint64_t next_ino, inodes, bytes;
};

void afs_usage_put(GByteArray *out, const struct afs_usage *usage);
struct afs_usage afs_usage_take(struct afs_decoder *in);

struct afs_inode {
	uint64_t ino; /* from the key */
	uint32_t mode, uid, gid, nlink;
	uint64_t size;
	uint64_t data_bytes; /* size, less the holes */
	uint64_t rdev;
	uint64_t stamp;       /* changes with the content, and only then */
	uint64_t next_cookie; /* directories */
	uint64_t xattr_bytes; /* names with their NULs, and values */
	struct timespec atime, mtime, ctime;
};

/* One name in a directory. */
struct afs_link {
	uint64_t dir, cookie, ino;
	uint32_t type; /* S_IFMT bits */
	char name[NAME_MAX + 1];
};

/* Bytes [start, end) of a file are in a frame, from skip on. */
struct afs_extent {
	uint64_t start, end;
	uint32_t skip;
	struct afs_ref frame;
};

/* Decoders return false for a malformed value. */
struct afs_bytes afs_inode_encode(const struct afs_inode *inode, struct afs_value *value);
bool afs_inode_decode(uint64_t ino, struct afs_bytes value, struct afs_inode *ret);
struct afs_bytes afs_name_encode(const struct afs_link *link, struct afs_value *value);
bool afs_name_decode(struct afs_bytes key, struct afs_bytes value, struct afs_link *ret);
struct afs_bytes afs_listing_encode(const struct afs_link *link, struct afs_value *value);
bool afs_listing_decode(struct afs_bytes key, struct afs_bytes value, struct afs_link *ret);
struct afs_bytes afs_extent_encode(const struct afs_extent *extent, struct afs_value *value);
bool afs_extent_decode(struct afs_bytes key, struct afs_bytes value, struct afs_extent *ret);

/* Not empty, "." or "..", and without '/'. */
bool afs_name_is_valid(const char *name);
bool afs_type_is_valid(uint32_t mode);
