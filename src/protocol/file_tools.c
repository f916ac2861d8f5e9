/* The file tools. Init's builtins do the work, so it has the sandbox's rights, quota, audit log and commits.
 * Each prints fields that end in NUL, and exits with an errno. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "protocol/handlers.h"
#include "protocol/results.h"
#include "sandbox/wire/wire.h"

#define ANSWER_BYTES_MAX (16 * AFS_MIB)
#define DECIMAL(number) decimal((char[24]){ 0 }, (uint64_t)(number))

struct answer {
	json_t *result;
	char *text; /* with a NUL after it */
	size_t size, taken;
};

static void answer_clear(struct answer *answer)
{
	json_decref(answer->result);
	g_free(answer->text);
}

#define AUTO_ANSWER __attribute__((cleanup(answer_clear))) struct answer

static char *decimal(char text[static 24], uint64_t number)
{
	g_snprintf(text, 24, "%" PRIu64, number);
	return text;
}

static const char *take_text(struct answer *answer)
{
	const char *field = answer->text + answer->taken;

	answer->taken = MIN(answer->taken + strlen(field) + 1, answer->size);
	return field;
}

static json_int_t take_number(struct answer *answer)
{
	return (json_int_t)(g_ascii_strtoull(take_text(answer), NULL, 10) & INT64_MAX);
}

static int check_end(const json_t *result, struct afs_error *err)
{
	int status = (int)json_integer_value(json_object_get(result, "exit_code"));
	const char *error = afs_json_string(result, "error");
	const char *printed = afs_json_string(result, "stderr");

	if (status == 0)
		return 0;
	if (json_is_true(json_object_get(result, "timed_out")))
		return afs_fail(err, ETIMEDOUT, "the workspace did not answer in time");
	if (error || !printed || !*printed)
		return afs_fail(err, EIO, "%s", error ?: "the call was killed inside the sandbox");
	if (status == ENOSPC || status == EDQUOT)
		return afs_fail(err, EFBIG, "%s: the workspace is full, so delete something", printed);
	return afs_fail(err, status == ENOTDIR ? EINVAL : status, "%s", printed);
}

static int ask(const struct afs_tool_call *call, char *const *argv, struct afs_bytes input,
	       struct answer *answer, struct afs_error *err)
{
	g_autofree char *alias =
		g_strconcat(AFS_WORKSPACE_ALIAS "=" AFS_SANDBOX_WORKSPACES "/", call->sandbox_id, NULL);
	struct afs_exec_request request = { .argv = argv,
					    .environment = (char *[]){ alias, NULL },
					    .timeout_ms = call->timeout_ms,
					    .builtin = true,
					    .input = input };
	AFS_AUTO_FD int fd = memfd_create("answer", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	/* The seal bounds what the sandbox can make us hold. */
	if (fd < 0 || ftruncate(fd, ANSWER_BYTES_MAX) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) < 0)
		return afs_fail_errno(err, "make room for the answer");

	int rc = afs_tool_exec(call, request, &(struct afs_exec_streams){ -1, fd, -1, -1 }, &answer->result,
			       err);

	if (rc == -EPERM)
		return afs_fail(err, E2BIG, "the answer is over 16 MiB: lower limit");
	if (rc < 0 || check_end(answer->result, err) < 0)
		return afs_error_result(err);
	answer->size = (size_t)lseek(fd, 0, SEEK_CUR);
	answer->text = g_malloc0(answer->size + 1);
	return afs_pread_all(fd, answer->text, answer->size, 0) < 0 ? afs_fail_errno(err, "read the answer")
								    : 0;
}

static char *path_of(const struct afs_tool_call *call)
{
	return (char *)afs_tool_text(call, "path");
}

int afs_tool_read_file(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	uint64_t offset = (uint64_t)afs_tool_integer(call, "offset");
	char *argv[] = { AFS_BUILTIN_READ, path_of(call), DECIMAL(offset),
			 DECIMAL(afs_tool_integer(call, "limit")), NULL };
	AUTO_ANSWER answer = { 0 };

	if (ask(call, argv, (struct afs_bytes){ 0 }, &answer, err) < 0)
		return afs_error_result(err);

	uint64_t total = (uint64_t)take_number(&answer);
	const char *data = answer.text + answer.taken;
	g_autoptr(json_t) page =
		afs_tool_page(call, "content",
			      (struct afs_excerpt){ afs_bytes_at(data, answer.size - answer.taken), offset,
						    total, false, false });

	if (json_is_true(json_object_get(page, "lossy"))) {
		const char *bad = NULL;

		g_utf8_validate_len(data, answer.size - answer.taken, &bad);
		if (offset && afs_utf8_continues(*data))
			return afs_fail(err, EINVAL,
					"offset %" PRIu64 " is inside a character: give the next_offset of a "
					"page, or set encoding to \"base64\"",
					offset);
		return afs_fail(err, EINVAL,
				"%.300s is not UTF-8 text (byte %" PRIu64
				" is 0x%02x): set encoding to \"base64\"",
				path_of(call), offset + (uint64_t)(bad - data), (uint8_t)*bad);
	}
	json_object_del(page, "lossy");
	*ret = g_steal_pointer(&page);
	return 0;
}

static json_t *describe_write(const struct afs_tool_call *call, struct answer *answer)
{
	json_t *result = afs_tool_pick(answer->result, (const char *[]){ "command_id", "commit", "durable",
									 "why_not_durable", "undo", NULL });

	json_object_update_new(result,
			       json_pack("{s:s, s:I}", "path", path_of(call), "size", take_number(answer)));
	return result;
}

/* GLib skips what it cannot decode, which would write other bytes than were meant. */
static bool is_base64(struct afs_bytes text)
{
	size_t digits = 0, padding = 0;

	for (size_t i = 0; i < text.size; i++) {
		char c = (char)text.data[i];

		if (c == '=')
			padding++;
		else if (!padding && (g_ascii_isalnum(c) || c == '+' || c == '/'))
			digits++;
		else if (!g_ascii_isspace(c))
			return false;
	}
	return padding <= 2 && (digits + padding) % 4 == 0;
}

int afs_tool_write_file(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	struct afs_bytes content = afs_tool_bytes(call, "content");
	g_autofree guchar *decoded = NULL;
	AUTO_ANSWER answer = { 0 };

	if (afs_tool_wants_base64(call)) {
		if (!is_base64(content))
			return afs_fail(err, EINVAL,
					"content is not base64: use A-Z, a-z, 0-9, + and /, padded with =");
		decoded = g_base64_decode((const char *)content.data, &content.size);
		content.data = decoded;
	}

	char *argv[] = { AFS_BUILTIN_WRITE, path_of(call),
			 afs_tool_flag(call, "append") ? "append" : "replace", DECIMAL(content.size), NULL };

	if (ask(call, argv, content, &answer, err) < 0)
		return afs_error_result(err);
	*ret = describe_write(call, &answer);
	return 0;
}

int afs_tool_edit_file(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	const char *old = afs_tool_text(call, "old_text"), *new = afs_tool_text(call, "new_text");
	g_autofree char *both = g_strconcat(old, new, NULL);
	char *argv[] = { AFS_BUILTIN_EDIT,
			 path_of(call),
			 afs_tool_flag(call, "replace_all") ? "all" : "once",
			 DECIMAL(strlen(old)),
			 DECIMAL(strlen(new)),
			 NULL };
	AUTO_ANSWER answer = { 0 };

	if (ask(call, argv, afs_bytes_of_text(both), &answer, err) < 0)
		return afs_error_result(err);

	json_int_t replacements = take_number(&answer);

	*ret = describe_write(call, &answer);
	json_object_set_new(*ret, "replacements", json_integer(replacements));
	return 0;
}

static json_t *take_entry(struct answer *answer, const char *directory)
{
	const char *name = take_text(answer);
	g_autofree char *path =
		g_str_equal(directory, ".") ? g_strdup(name) : g_build_filename(directory, name, NULL);
	unsigned mode = (unsigned)take_number(answer);
	json_int_t size = take_number(answer);
	const char *target = take_text(answer);
	const char *type = S_ISREG(mode)   ? "file"
			   : S_ISDIR(mode) ? "directory"
			   : S_ISLNK(mode) ? "link"
					   : "special";

	return json_pack("{s:o, s:s, s:I, s:o, s:o*}", "path", afs_json_text(path), "type", type, "size",
			 size, "mode", json_sprintf("%o", mode & ALLPERMS), "target",
			 *target ? afs_json_text(target) : NULL);
}

int afs_tool_list_files(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	json_int_t offset = afs_tool_integer(call, "offset"), limit = afs_tool_integer(call, "limit"),
		   count = 0;
	/* One more tells whether this page is the last. */
	char *argv[] = { AFS_BUILTIN_LIST, path_of(call),      DECIMAL(afs_tool_integer(call, "depth")),
			 DECIMAL(offset),  DECIMAL(limit + 1), NULL };
	AUTO_ANSWER answer = { 0 };

	if (ask(call, argv, (struct afs_bytes){ 0 }, &answer, err) < 0)
		return afs_error_result(err);

	json_t *entries = json_array();

	for (; count < limit && answer.taken < answer.size; count++)
		json_array_append_new(entries, take_entry(&answer, path_of(call)));
	*ret = json_pack("{s:o, s:I, s:b}", "entries", entries, "next_offset", offset + count, "eof",
			 answer.taken == answer.size);
	return 0;
}
