/* What a sandbox's commands print. */
#include "base/json.h"
#include "fuzz.h"
#include "sandbox/audit/capture.h"
#include "sandbox/audit/redact.h"

FUZZ_TARGET(output)
{
	AFS_AUTO(afs_capture) *capture = afs_capture_new();
	struct afs_redactor *redactor = afs_redactor_new();
	g_autoptr(json_t) result = json_object();
	g_autofree char *command = g_strndup((const char *)input.data, input.size);
	size_t limit = input.size / 2, lines = 0;
	g_autofree char *redacted = afs_redact(redactor, command, input, limit);

	afs_redactor_free(redactor);
	g_assert_true(strlen(redacted) <= limit && g_utf8_validate(redacted, -1, NULL));

	/* Repeated, so that a short input reaches the cuts. */
	for (int i = 0; i < 60; i++)
		afs_capture_add(capture, i % 3 ? AFS_STDOUT : AFS_STDERR, input);
	afs_capture_report(capture, result);
	for (enum afs_stream i = 0; i < AFS_STREAMS; i++) {
		const char *text = json_string_value(json_object_get(result, afs_stream_name(i)));

		for (size_t size; *text; text += size + !!text[size], lines++) {
			size = (size_t)(strchrnul(text, '\n') - text);
			g_assert_true(size < AFS_CAPTURE_LINE_BYTES);
		}
	}
	g_assert_true(lines <= AFS_CAPTURE_LINES);
}
