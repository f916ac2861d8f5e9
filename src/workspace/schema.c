#include "workspace/schema.h"

#include <dirent.h>
#include <sys/stat.h>

#include "workspace/files.h"

static struct afs_bytes key_add(struct afs_key *key, const void *data, size_t size)
{
	g_assert(size <= sizeof(key->data) - key->size);
	memcpy(key->data + key->size, data, size);
	key->size += size;
	return afs_bytes_at(key->data, key->size);
}

struct afs_bytes afs_key_add_number(struct afs_key *key, uint64_t number)
{
	uint64_t ordered = GUINT64_TO_BE(number);

	return key_add(key, &ordered, sizeof(ordered));
}

struct afs_bytes afs_key_add_text(struct afs_key *key, const char *text)
{
	return key_add(key, text, strlen(text));
}

struct afs_bytes afs_key(struct afs_key *key, uint64_t ino, enum afs_key_kind kind)
{
	key->size = 0;
	afs_key_add_number(key, ino);
	return key_add(key, &(uint8_t){ kind }, 1);
}

struct afs_bytes afs_key_numbered(struct afs_key *key, uint64_t ino, enum afs_key_kind kind, uint64_t number)
{
	afs_key(key, ino, kind);
	return afs_key_add_number(key, number);
}

struct afs_bytes afs_key_named(struct afs_key *key, uint64_t ino, enum afs_key_kind kind, const char *name)
{
	afs_key(key, ino, kind);
	return afs_key_add_text(key, name);
}

static uint64_t number_at(struct afs_bytes key, size_t offset)
{
	uint64_t ordered = 0;

	if (offset + sizeof(ordered) <= key.size)
		memcpy(&ordered, key.data + offset, sizeof(ordered));
	return GUINT64_FROM_BE(ordered);
}

uint64_t afs_key_ino(struct afs_bytes key)
{
	return number_at(key, 0);
}

enum afs_key_kind afs_key_kind(struct afs_bytes key)
{
	return key.data[AFS_KEY_PREFIX_SIZE - 1];
}

struct afs_bytes afs_key_suffix(struct afs_bytes key)
{
	return afs_bytes_at(key.data + AFS_KEY_PREFIX_SIZE, key.size - AFS_KEY_PREFIX_SIZE);
}

uint64_t afs_key_number(struct afs_bytes key, size_t index)
{
	return number_at(key, AFS_KEY_PREFIX_SIZE + index * sizeof(uint64_t));
}

void afs_usage_put(GByteArray *out, const struct afs_usage *usage)
{
	afs_put_varint(out, usage->next_ino);
	afs_put_varint(out, usage->inodes);
	afs_put_varint(out, usage->bytes);
}

struct afs_usage afs_usage_take(struct afs_decoder *in)
{
	struct afs_usage usage;

	usage.next_ino = afs_take_at_most(in, AFS_INO_LIMIT);
	usage.inodes = afs_take_varint(in);
	usage.bytes = afs_take_varint(in);
	return usage;
}

static struct afs_bytes value_until(const struct afs_value *value, const uint8_t *end)
{
	return afs_bytes_at(value->data, (size_t)(end - value->data));
}

struct afs_bytes afs_inode_encode(const struct afs_inode *inode, struct afs_value *value)
{
	const uint64_t fields[] = { inode->mode,        inode->uid,        inode->gid,  inode->nlink,
				    inode->size,        inode->data_bytes, inode->rdev, inode->stamp,
				    inode->next_cookie, inode->xattr_bytes };
	const struct timespec *times[] = { &inode->atime, &inode->mtime, &inode->ctime };
	uint8_t *at = value->data;

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		at = afs_store_varint(at, fields[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
		at = afs_store_varint(afs_store_varint(at, afs_zigzag(times[i]->tv_sec)),
				      (uint64_t)times[i]->tv_nsec);
	return value_until(value, at);
}

static struct timespec take_time(struct afs_decoder *in)
{
	struct timespec time;

	time.tv_sec = afs_take_signed(in);
	time.tv_nsec = (long)afs_take_at_most(in, 999999999);
	return time;
}

bool afs_type_is_valid(uint32_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode) ||
	       S_ISCHR(mode) || S_ISBLK(mode);
}

bool afs_inode_decode(uint64_t ino, struct afs_bytes value, struct afs_inode *ret)
{
	struct afs_decoder in = { .rest = value };

	ret->ino = ino;
	ret->mode = (uint32_t)afs_take_at_most(&in, UINT16_MAX);
	ret->uid = (uint32_t)afs_take_at_most(&in, UINT32_MAX);
	ret->gid = (uint32_t)afs_take_at_most(&in, UINT32_MAX);
	ret->nlink = (uint32_t)afs_take_at_most(&in, UINT32_MAX);
	ret->size = afs_take_at_most(&in, AFS_FILE_SIZE_MAX);
	ret->data_bytes = afs_take_at_most(&in, ret->size);
	ret->rdev = afs_take_varint(&in);
	ret->stamp = afs_take_varint(&in);
	ret->next_cookie = afs_take_at_most(&in, INT64_MAX);
	ret->xattr_bytes = afs_take_at_most(&in, UINT32_MAX);
	ret->atime = take_time(&in);
	ret->mtime = take_time(&in);
	ret->ctime = take_time(&in);
	return afs_decoded_whole(&in) && afs_type_is_valid(ret->mode);
}

bool afs_name_is_valid(const char *name)
{
	return *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !strchr(name, '/');
}

static uint8_t *store_child(uint8_t *at, const struct afs_link *link)
{
	return afs_store_varint(afs_store_varint(at, link->ino), IFTODT(link->type));
}

static struct afs_decoder take_child(struct afs_bytes key, struct afs_bytes value, struct afs_link *ret)
{
	struct afs_decoder in = { .rest = value };

	ret->dir = afs_key_ino(key);
	ret->ino = afs_take_at_most(&in, AFS_INO_LIMIT - 1);
	ret->type = (uint32_t)DTTOIF(afs_take_at_most(&in, IFTODT(S_IFMT)));
	return in;
}

static bool finish_link(const struct afs_decoder *in, struct afs_bytes name, struct afs_link *link)
{
	return afs_decoded_whole(in) && link->ino > AFS_ROOT_INO && afs_type_is_valid(link->type) &&
	       link->cookie >= AFS_FIRST_COOKIE && link->cookie <= INT64_MAX &&
	       afs_text_from_bytes(name, link->name, sizeof(link->name)) && afs_name_is_valid(link->name);
}

struct afs_bytes afs_name_encode(const struct afs_link *link, struct afs_value *value)
{
	return value_until(value, afs_store_varint(store_child(value->data, link), link->cookie));
}

bool afs_name_decode(struct afs_bytes key, struct afs_bytes value, struct afs_link *ret)
{
	struct afs_decoder in = take_child(key, value, ret);

	ret->cookie = afs_take_varint(&in);
	return finish_link(&in, afs_key_suffix(key), ret);
}

struct afs_bytes afs_listing_encode(const struct afs_link *link, struct afs_value *value)
{
	return value_until(value, mempcpy(store_child(value->data, link), link->name, strlen(link->name)));
}

bool afs_listing_decode(struct afs_bytes key, struct afs_bytes value, struct afs_link *ret)
{
	struct afs_decoder in = take_child(key, value, ret);
	struct afs_bytes name = afs_take_span(&in, in.rest.size);

	ret->cookie = ~afs_key_number(key, 0);
	return finish_link(&in, name, ret);
}

struct afs_bytes afs_extent_encode(const struct afs_extent *extent, struct afs_value *value)
{
	uint8_t *at = afs_store_varint(value->data, extent->end - extent->start);

	return value_until(value, afs_ref_store(afs_store_varint(at, extent->skip), &extent->frame));
}

bool afs_extent_decode(struct afs_bytes key, struct afs_bytes value, struct afs_extent *ret)
{
	struct afs_decoder in = { .rest = value };
	uint64_t length = afs_take_at_most(&in, AFS_FRAME_MAX);

	ret->skip = (uint32_t)afs_take_at_most(&in, AFS_FRAME_MAX);
	afs_ref_take(&in, &ret->frame);
	ret->end = afs_key_number(key, 0);
	ret->start = ret->end - length;
	return afs_decoded_whole(&in) && length > 0 && length <= ret->end && ret->end <= AFS_FILE_SIZE_MAX &&
	       ret->skip + length <= ret->frame.size;
}
