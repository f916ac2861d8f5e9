/* The integers and strings that stored formats are made of. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"

#define AFS_VARINT_MAX 10

/* Returns the end of what it wrote. */
static inline uint8_t *afs_store_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	return at;
}

static inline uint64_t afs_zigzag(int64_t value)
{
	return ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
}

static inline void afs_put_raw(GByteArray *out, const void *data, size_t size)
{
	g_byte_array_append(out, data, (guint)size);
}

static inline void afs_put_varint(GByteArray *out, uint64_t value)
{
	uint8_t digits[AFS_VARINT_MAX];

	afs_put_raw(out, digits, (size_t)(afs_store_varint(digits, value) - digits));
}

static inline void afs_put_bytes(GByteArray *out, struct afs_bytes bytes)
{
	afs_put_varint(out, bytes.size);
	afs_put_raw(out, bytes.data, bytes.size);
}

static inline void afs_put_text(GByteArray *out, const char *text)
{
	afs_put_bytes(out, afs_bytes_of_text(text));
}

static inline struct afs_bytes afs_bytes_of_array(const GByteArray *array)
{
	return afs_bytes_at(array->data, array->len);
}

/* A failed read yields zeros and sets bad, so a parser checks once, at its end. */
struct afs_decoder {
	struct afs_bytes rest;
	bool bad;
};

static inline struct afs_bytes afs_take_span(struct afs_decoder *in, uint64_t size)
{
	struct afs_bytes span = { in->rest.data, size };

	if (in->bad || size > in->rest.size) {
		in->bad = true;
		return afs_bytes_of_text("");
	}
	if (size)
		in->rest = afs_bytes_at(span.data + size, in->rest.size - size);
	return span;
}

static inline void afs_take_raw(struct afs_decoder *in, void *out, size_t size)
{
	struct afs_bytes span = afs_take_span(in, size);

	if (in->bad)
		memset(out, 0, size);
	else
		memcpy(out, span.data, size);
}

static inline uint64_t afs_take_varint(struct afs_decoder *in)
{
	uint64_t value = 0;

	for (size_t i = 0; !in->bad && i < MIN(in->rest.size, AFS_VARINT_MAX); i++) {
		value |= (uint64_t)(in->rest.data[i] & 0x7f) << (7 * i);
		if (in->rest.data[i] < 0x80) {
			afs_take_span(in, i + 1);
			return value;
		}
	}
	in->bad = true;
	return 0;
}

static inline uint64_t afs_take_at_most(struct afs_decoder *in, uint64_t max)
{
	uint64_t value = afs_take_varint(in);

	in->bad |= value > max;
	return in->bad ? 0 : value;
}

static inline int64_t afs_take_signed(struct afs_decoder *in)
{
	uint64_t value = afs_take_varint(in);

	return (int64_t)((value >> 1) ^ -(value & 1));
}

static inline uint64_t afs_take_u64(struct afs_decoder *in)
{
	uint64_t value;

	afs_take_raw(in, &value, sizeof(value));
	return GUINT64_FROM_LE(value);
}

static inline struct afs_bytes afs_take_bytes(struct afs_decoder *in)
{
	return afs_take_span(in, afs_take_varint(in));
}

/* Copies bytes as a C string; false if they hold a NUL or do not fit. */
static inline bool afs_text_from_bytes(struct afs_bytes bytes, char *out, size_t capacity)
{
	out[0] = '\0';
	if (bytes.size >= capacity || memchr(bytes.data, 0, bytes.size))
		return false;
	memcpy(out, bytes.data, bytes.size);
	out[bytes.size] = '\0';
	return true;
}

static inline void afs_take_text(struct afs_decoder *in, char *out, size_t capacity)
{
	struct afs_bytes bytes = afs_take_bytes(in);

	in->bad |= !afs_text_from_bytes(bytes, out, capacity);
}

static inline bool afs_decoded_whole(const struct afs_decoder *in)
{
	return !in->bad && in->rest.size == 0;
}
