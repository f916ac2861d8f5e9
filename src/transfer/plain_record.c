#include "transfer/plain_record.h"

#include "workspace/codec.h"

struct afs_plain_record afs_plain_record_of(const char *etag, uint64_t stamp)
{
	struct afs_plain_record record = { .has_stamp = true, .stamp = stamp };

	g_strlcpy(record.etag, etag, sizeof(record.etag));
	return record;
}

void afs_plain_record_add_upload(struct afs_plain_record *record, const struct afs_plain_content *content)
{
	if (record->upload_count == AFS_PLAIN_UPLOADS_MAX)
		memmove(record->uploads, record->uploads + 1, --record->upload_count * sizeof(*content));
	record->uploads[record->upload_count++] = *content;
}

static GBytes *encode(const struct afs_plain_record *record)
{
	GByteArray *out = g_byte_array_new();

	afs_put_text(out, record->etag);
	afs_put_varint(out, record->has_stamp);
	afs_put_varint(out, record->stamp);
	afs_put_varint(out, record->upload_count);
	for (unsigned i = 0; i < record->upload_count; i++) {
		afs_put_varint(out, record->uploads[i].stamp);
		afs_put_varint(out, record->uploads[i].size);
		afs_put_raw(out, record->uploads[i].sha256, AFS_PLAIN_DIGEST_SIZE);
	}
	return g_byte_array_free_to_bytes(out);
}

static bool decode(struct afs_bytes value, struct afs_plain_record *record)
{
	struct afs_decoder in = { .rest = value };

	afs_take_text(&in, record->etag, sizeof(record->etag));
	record->has_stamp = afs_take_at_most(&in, 1);
	record->stamp = afs_take_varint(&in);

	uint64_t count = afs_take_at_most(&in, AFS_PLAIN_UPLOADS_MAX);

	for (uint64_t i = 0; i < count && !in.bad; i++) {
		struct afs_plain_content upload = { 0 };

		upload.stamp = afs_take_varint(&in);
		upload.size = afs_take_varint(&in);
		afs_take_raw(&in, upload.sha256, AFS_PLAIN_DIGEST_SIZE);
		afs_plain_record_add_upload(record, &upload);
	}
	return afs_decoded_whole(&in);
}

int afs_plain_record_get(struct afs_workspace *ws, struct afs_call *call, const char *path,
			 struct afs_plain_record *ret)
{
	g_autofree char *name = g_strconcat(AFS_PLAIN_NOTE, path, NULL);
	g_autoptr(GBytes) value = NULL;
	int rc = afs_note_get(ws, call, name, &value);

	*ret = (struct afs_plain_record){ 0 };
	if (rc == 0 && !decode(afs_bytes_of(value), ret))
		return afs_fail(&call->err, EILSEQ, "the record of its plain object is malformed");
	return rc == -ENODATA ? 0 : rc;
}

int afs_plain_record_set(struct afs_workspace *ws, struct afs_call *call, const char *path,
			 const struct afs_plain_record *record)
{
	g_autofree char *name = g_strconcat(AFS_PLAIN_NOTE, path, NULL);
	g_autoptr(GBytes) old = NULL;
	int rc = afs_note_get(ws, call, name, &old);

	if (rc < 0 && rc != -ENODATA)
		return rc;
	if (!record)
		return old ? afs_note_set(ws, call, name, NULL) : 0;

	g_autoptr(GBytes) new = encode(record);
	struct afs_bytes value = afs_bytes_of(new);

	return old && g_bytes_equal(old, new) ? 0 : afs_note_set(ws, call, name, &value);
}

int afs_plain_record_paths(struct afs_workspace *ws, struct afs_call *call, const char *prefix,
			   GHashTable **ret)
{
	g_autofree char *start = g_strconcat(AFS_PLAIN_NOTE, prefix, NULL);
	g_autoptr(GHashTable) notes = NULL;
	GHashTableIter iter;
	int rc = afs_notes_list(ws, call, start, &notes);

	if (rc < 0)
		return rc;
	*ret = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_hash_table_iter_init(&iter, notes);
	for (void *name; g_hash_table_iter_next(&iter, &name, NULL);)
		g_hash_table_add(*ret, g_strdup((char *)name + strlen(AFS_PLAIN_NOTE)));
	return 0;
}
