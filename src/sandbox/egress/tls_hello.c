#include "sandbox/egress/tls_hello.h"

#define RECORD_HANDSHAKE 22
#define HANDSHAKE_CLIENT_HELLO 1
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0
#define VERSION_BYTES 2
#define RANDOM_BYTES 32

static bool take(struct afs_bytes *from, size_t size, struct afs_bytes *ret)
{
	if (size > from->size)
		return false;
	*ret = afs_bytes_at(from->data, size);
	*from = afs_bytes_at(from->data + size, from->size - size);
	return true;
}

static bool take_number(struct afs_bytes *from, size_t size, size_t *ret)
{
	struct afs_bytes bytes;

	if (!take(from, size, &bytes))
		return false;
	*ret = 0;
	for (size_t i = 0; i < size; i++)
		*ret = *ret << 8 | bytes.data[i];
	return true;
}

static bool take_vector(struct afs_bytes *from, size_t length_size, struct afs_bytes *ret)
{
	size_t length = 0;

	return take_number(from, length_size, &length) && take(from, length, ret);
}

/* Exactly one name: of several, the server might choose another than we did. */
static bool parse_server_name(struct afs_bytes extension, struct afs_target *name)
{
	struct afs_bytes list, host;
	size_t type = 0;

	return !name->host[0] && take_vector(&extension, 2, &list) && extension.size == 0 &&
	       take_number(&list, 1, &type) && type == NAME_TYPE_HOST && take_vector(&list, 2, &host) &&
	       list.size == 0 && afs_target_parse(host, name) && name->port == 0;
}

static bool parse_hello(struct afs_bytes hello, struct afs_target *ret)
{
	struct afs_bytes start, session, ciphers, compression, extensions = { 0 };
	struct afs_target name = { 0 };

	if (!take(&hello, VERSION_BYTES + RANDOM_BYTES, &start) || !take_vector(&hello, 1, &session) ||
	    !take_vector(&hello, 2, &ciphers) || !take_vector(&hello, 1, &compression) ||
	    (hello.size > 0 && !take_vector(&hello, 2, &extensions)) || hello.size > 0)
		return false;
	while (extensions.size > 0) {
		struct afs_bytes extension;
		size_t type = 0;

		if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension) ||
		    (type == EXTENSION_SERVER_NAME && !parse_server_name(extension, &name)))
			return false;
	}
	*ret = name;
	return true;
}

enum afs_tls_hello afs_tls_hello_parse(struct afs_bytes input, struct afs_target *ret)
{
	g_autoptr(GByteArray) joined = g_byte_array_new();
	struct afs_bytes records = afs_bytes_at(input.data, MIN(input.size, AFS_TLS_HELLO_BYTES_MAX));
	struct afs_bytes version, fragment;
	size_t type = 0;

	if (input.size > 0 && input.data[0] != RECORD_HANDSHAKE)
		return AFS_HELLO_NOT_TLS;
	while (take_number(&records, 1, &type) && take(&records, VERSION_BYTES, &version) &&
	       take_vector(&records, 2, &fragment)) {
		if (type != RECORD_HANDSHAKE || fragment.size == 0)
			return AFS_HELLO_MALFORMED;
		g_byte_array_append(joined, fragment.data, (guint)fragment.size);

		struct afs_bytes message = afs_bytes_at(joined->data, joined->len), hello;

		if (!take_number(&message, 1, &type) || type != HANDSHAKE_CLIENT_HELLO)
			return AFS_HELLO_MALFORMED;
		if (take_vector(&message, 3, &hello))
			return parse_hello(hello, ret) ? AFS_HELLO_READ : AFS_HELLO_MALFORMED;
	}
	return input.size < AFS_TLS_HELLO_BYTES_MAX ? AFS_HELLO_INCOMPLETE : AFS_HELLO_MALFORMED;
}
