#include "store/xml.h"

#include <expat.h>

#define MAX_PATH_LENGTH 256
#define MAX_ELEMENTS 100000
#define MAX_REPEATED_LENGTH 4096

struct reader {
	XML_Parser parser;
	GString *path, *text;
	afs_xml_element_fn *on_element;
	void *arg;
	bool rejected;
};

static void reject(struct reader *reader)
{
	reader->rejected = true;
	XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *arg, const char *name, G_GNUC_UNUSED const char **attributes)
{
	struct reader *reader = arg;

	g_string_append_c(reader->path, '/');
	g_string_append(reader->path, name);
	g_string_truncate(reader->text, 0);
	if (reader->path->len > MAX_PATH_LENGTH)
		reject(reader);
}

static void on_text(void *arg, const char *text, int length)
{
	g_string_append_len(((struct reader *)arg)->text, text, length);
}

static void on_end(void *arg, const char *name)
{
	struct reader *reader = arg;

	if (reader->rejected || !reader->on_element(reader->arg, reader->path->str, reader->text->str))
		reject(reader);
	g_string_truncate(reader->path, reader->path->len - strlen(name) - 1);
	g_string_truncate(reader->text, 0);
}

/* Without a DOCTYPE there are no entities to expand. */
static void on_doctype(void *arg, G_GNUC_UNUSED const char *name, G_GNUC_UNUSED const char *system_id,
		       G_GNUC_UNUSED const char *public_id, G_GNUC_UNUSED int has_subset)
{
	reject(arg);
}

bool afs_xml_read(struct afs_bytes xml, afs_xml_element_fn *on_element, void *arg)
{
	g_autoptr(GString) path = g_string_new(NULL);
	g_autoptr(GString) text = g_string_new(NULL);
	struct reader reader = { XML_ParserCreate(NULL), path, text, on_element, arg, false };

	if (!reader.parser)
		return false;
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, on_start, on_end);
	XML_SetCharacterDataHandler(reader.parser, on_text);
	XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);

	/* A slow answer is kept alive with spaces, which XML does not allow before its declaration. */
	while (xml.size && g_ascii_isspace(*xml.data))
		xml = afs_bytes_at(xml.data + 1, xml.size - 1);

	bool is_whole = xml.size <= INT_MAX && XML_Parse(reader.parser, (const char *)xml.data, (int)xml.size,
							 XML_TRUE) == XML_STATUS_OK;
	XML_ParserFree(reader.parser);
	return is_whole;
}

struct builder {
	struct afs_xml_document *document;
	GHashTable *fields; /* of the record that has not ended yet */
	unsigned elements;
};

static GHashTable *fields_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static bool on_document_element(void *arg, const char *path, const char *text)
{
	struct builder *builder = arg;
	const char *name = strchr(path + 1, '/');
	const char *field = name ? strchr(name + 1, '/') : NULL;

	if (field) {
		const char *earlier = g_hash_table_lookup(builder->fields, field + 1);

		if (!earlier || strlen(earlier) < MAX_REPEATED_LENGTH)
			g_hash_table_insert(builder->fields, g_strdup(field + 1),
					    earlier ? g_strjoin("\n", earlier, text, NULL) : g_strdup(text));
	} else if (name) {
		struct afs_xml_record record = { g_strdup(name + 1), g_strdup(text), builder->fields };

		g_array_append_val(builder->document->records, record);
		builder->fields = fields_new();
	} else {
		builder->document->root = g_strdup(path + 1);
	}
	return ++builder->elements <= MAX_ELEMENTS;
}

static void record_clear(void *element)
{
	struct afs_xml_record *record = element;

	g_free(record->name);
	g_free(record->text);
	g_hash_table_unref(record->fields);
}

struct afs_xml_document *afs_xml_parse(struct afs_bytes xml)
{
	AFS_AUTO(afs_xml_document) *document = g_new0(struct afs_xml_document, 1);
	struct builder builder = { .document = document, .fields = fields_new() };

	document->records = g_array_new(FALSE, FALSE, sizeof(struct afs_xml_record));
	g_array_set_clear_func(document->records, record_clear);

	bool is_whole = afs_xml_read(xml, on_document_element, &builder);
	g_hash_table_unref(builder.fields);
	return is_whole ? g_steal_pointer(&document) : NULL;
}

void afs_xml_document_free(struct afs_xml_document *document)
{
	if (!document)
		return;
	g_free(document->root);
	g_array_unref(document->records);
	g_free(document);
}

const char *afs_xml_text(const struct afs_xml_document *document, const char *name)
{
	for (guint i = 0; i < document->records->len; i++) {
		const struct afs_xml_record *record =
			&g_array_index(document->records, struct afs_xml_record, i);

		if (g_str_equal(record->name, name))
			return record->text;
	}
	return NULL;
}

bool afs_parse_iso_time(const char *text, int64_t *ret_ms)
{
	g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text ?: "", utc);

	if (time)
		*ret_ms = g_date_time_to_unix(time) * 1000 + g_date_time_get_microsecond(time) / 1000;
	return time != NULL;
}
