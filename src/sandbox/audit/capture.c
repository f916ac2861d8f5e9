#include "sandbox/audit/capture.h"

#include <inttypes.h>
#include <stdbool.h>

#define START_BYTES 8192
/* Of a number of lines: how many come from the head, and at most how many errors from the middle. */
#define HEAD_SHARE(lines) ((lines)*2 / 5)
#define ERROR_SHARE(lines) ((lines) / 8)
#define HEAD_LINES HEAD_SHARE(AFS_CAPTURE_LINES)
#define TAIL_LINES (AFS_CAPTURE_LINES - HEAD_LINES)

struct line {
	uint64_t number; /* from 0 */
	uint64_t size;   /* in full, without the newline */
	GString *start;
};

struct stream {
	uint64_t bytes, lines;
	bool in_line; /* the last line has had no newline */
	GByteArray *start;
	struct line recent[AFS_CAPTURE_LINES];              /* the head, then the tail as a ring */
	struct line errors[ERROR_SHARE(AFS_CAPTURE_LINES)]; /* the first to drop out of the tail */
	unsigned error_count;
};

struct afs_capture {
	struct stream streams[AFS_STREAMS];
};

const char *afs_stream_name(enum afs_stream stream)
{
	return stream == AFS_STDOUT ? "stdout" : "stderr";
}

static bool is_error(const struct line *line)
{
	static const char *const words[] = { "error", "err!",      "fail",     "fatal",
					     "panic", "exception", "traceback" };

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		if (line->size >= strlen(words[i]) && strcasestr(line->start->str, words[i]))
			return true;
	return false;
}

static struct line *slot_of(struct stream *stream, uint64_t number)
{
	return &stream->recent[number < HEAD_LINES ? number
						   : HEAD_LINES + (number - HEAD_LINES) % TAIL_LINES];
}

static void begin_line(struct stream *stream)
{
	struct line *line = slot_of(stream, stream->lines);

	if (line->start && stream->error_count < G_N_ELEMENTS(stream->errors) && is_error(line)) {
		stream->errors[stream->error_count++] = *line;
		line->start = NULL;
	}
	*line = (struct line){ .number = stream->lines++,
			       .start =
				       line->start ? g_string_truncate(line->start, 0) : g_string_new(NULL) };
}

struct afs_capture *afs_capture_new(void)
{
	struct afs_capture *capture = g_new0(struct afs_capture, 1);

	for (int i = 0; i < AFS_STREAMS; i++)
		capture->streams[i].start = g_byte_array_new();
	return capture;
}

void afs_capture_add(struct afs_capture *capture, enum afs_stream which, struct afs_bytes bytes)
{
	struct stream *stream = &capture->streams[which];

	g_byte_array_append(stream->start, bytes.data, MIN(bytes.size, START_BYTES - stream->start->len));
	stream->bytes += bytes.size;
	for (size_t at = 0; at < bytes.size;) {
		const uint8_t *newline = memchr(bytes.data + at, '\n', bytes.size - at);
		size_t size = newline ? (size_t)(newline - bytes.data) - at : bytes.size - at;

		if (!stream->in_line)
			begin_line(stream);

		struct line *line = slot_of(stream, stream->lines - 1);

		g_string_append_len(line->start, (const char *)bytes.data + at,
				    (gssize)MIN(size, AFS_CAPTURE_LINE_BYTES - line->start->len));
		line->size += size;
		stream->in_line = !newline;
		at += size + 1;
	}
}

struct rendering {
	GString *text;
	uint64_t next; /* the number of the line that would follow */
	bool truncated;
};

static void render_line(struct rendering *out, const struct line *line)
{
	g_autofree char *text = g_utf8_make_valid(line->start->str, (gssize)line->start->len);

	if (line->number > out->next) {
		g_string_append_printf(out->text, "[... %" PRIu64 " lines omitted ...]\n",
				       line->number - out->next);
		out->truncated = true;
	}
	if (strlen(text) >= AFS_CAPTURE_LINE_BYTES) {
		g_autofree char *note = g_strdup_printf(" [... cut from %" PRIu64 " bytes]", line->size);

		*g_utf8_find_prev_char(text, text + AFS_CAPTURE_LINE_BYTES - strlen(note)) = '\0';
		g_string_append_printf(out->text, "%s%s", text, note);
		out->truncated = true;
	} else {
		g_string_append(out->text, text);
	}
	g_string_append_c(out->text, '\n');
	out->next = line->number + 1;
}

/* The first errors from line number `from` on, and before `to`. */
static GPtrArray *find_errors(struct stream *stream, uint64_t from, uint64_t to, unsigned limit)
{
	GPtrArray *found = g_ptr_array_new();
	uint64_t tail = stream->lines > AFS_CAPTURE_LINES ? stream->lines - TAIL_LINES : HEAD_LINES;

	for (uint64_t n = from; n < MIN(to, HEAD_LINES); n++)
		if (is_error(slot_of(stream, n)))
			g_ptr_array_add(found, slot_of(stream, n));
	for (unsigned i = 0; i < stream->error_count; i++)
		g_ptr_array_add(found, &stream->errors[i]);
	for (uint64_t n = tail; n < to; n++)
		if (is_error(slot_of(stream, n)))
			g_ptr_array_add(found, slot_of(stream, n));
	g_ptr_array_set_size(found, (int)MIN(found->len, limit));
	return found;
}

static void render(struct stream *stream, unsigned budget, struct rendering *out)
{
	uint64_t head = stream->lines <= budget ? stream->lines : HEAD_SHARE(budget);

	for (uint64_t n = 0; n < head; n++)
		render_line(out, slot_of(stream, n));
	if (head < stream->lines) {
		/* The tail, and each error, may need a note before it. Errors take their room from the tail,
		 * so those that even the shortest tail holds need no looking for. */
		uint64_t room = budget - head - 1;
		uint64_t shortest_tail = room - 2 * (uint64_t)ERROR_SHARE(budget);
		g_autoptr(GPtrArray) errors =
			find_errors(stream, head, stream->lines - shortest_tail, ERROR_SHARE(budget));
		uint64_t tail = stream->lines - (room - 2 * (uint64_t)errors->len);

		for (guint i = 0; i < errors->len; i++)
			if (((struct line *)errors->pdata[i])->number < tail)
				render_line(out, errors->pdata[i]);
		for (uint64_t n = tail; n < stream->lines; n++)
			render_line(out, slot_of(stream, n));
	}
	if (stream->in_line)
		g_string_truncate(out->text, out->text->len - 1);
}

void afs_capture_report(struct afs_capture *capture, json_t *result)
{
	bool truncated = false;

	for (enum afs_stream i = 0; i < AFS_STREAMS; i++) {
		struct stream *stream = &capture->streams[i];
		const char *name = afs_stream_name(i);
		g_autofree char *bytes = g_strconcat(name, "_bytes", NULL);
		g_autofree char *lines = g_strconcat(name, "_lines", NULL);
		g_autoptr(GString) text = g_string_new(NULL);
		struct rendering out = { .text = text };

		/* Half is each stream's by right, and it may have what the other leaves. */
		render(stream, AFS_CAPTURE_LINES - MIN(capture->streams[!i].lines, AFS_CAPTURE_LINES / 2),
		       &out);
		json_object_set_new(result, name, json_stringn(text->str, text->len));
		json_object_set_new(result, bytes, json_integer((json_int_t)stream->bytes));
		json_object_set_new(result, lines, json_integer((json_int_t)stream->lines));
		truncated |= out.truncated;
	}
	json_object_set_new(result, "truncated", json_boolean(truncated));
}

struct afs_bytes afs_capture_start(const struct afs_capture *capture, enum afs_stream stream)
{
	const GByteArray *start = capture->streams[stream].start;

	return afs_bytes_at(start->data, start->len);
}

void afs_capture_free(struct afs_capture *capture)
{
	if (!capture)
		return;
	for (struct stream *stream = capture->streams; stream < capture->streams + AFS_STREAMS; stream++) {
		for (uint64_t i = 0; i < MIN(stream->lines, AFS_CAPTURE_LINES); i++)
			g_string_free(stream->recent[i].start, TRUE);
		for (unsigned i = 0; i < stream->error_count; i++)
			g_string_free(stream->errors[i].start, TRUE);
		g_byte_array_unref(stream->start);
	}
	g_free(capture);
}
