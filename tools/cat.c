/* agentfs cat. */
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"
#include "transfer/export.h"

static uint64_t expansion_max = AFS_EXPANSION_DEFAULT;

static int print_content(struct afs_file_stream *stream, struct afs_error *err)
{
	g_autofree char *buffer = g_malloc(AFS_EXPORT_BUFFER_BYTES + UTF8_BYTES_MAX);
	bool is_terminal = isatty(STDOUT_FILENO);
	size_t held = 0;
	ssize_t size;

	do {
		size = afs_file_stream_read(stream, buffer + held, AFS_EXPORT_BUFFER_BYTES, err);
		if (size < 0)
			return afs_error_result(err);
		held += (size_t)size;

		size_t done = is_terminal ? print_for_terminal(buffer, held, !size)
					  : fwrite(buffer, 1, held, stdout);

		if (ferror(stdout))
			return afs_fail_errno(err, "write to standard output");
		held -= done;
		memmove(buffer, buffer + done, held);
	} while (size);
	return 0;
}

static int print_file(struct afs_workspace *ws, const char *path, struct afs_error *err)
{
	struct afs_file_stream stream = { .ws = ws, .path = path };

	if (afs_resolve(ws, path, true, &stream.st, NULL, err) < 0)
		return afs_error_result(err);
	if (S_ISDIR(stream.st.st_mode))
		return afs_fail(err, EISDIR, "%s is a directory: agentfs export copies those", path);
	if (!S_ISREG(stream.st.st_mode))
		return afs_fail(err, ENXIO, "%s is not a regular file", path);
	if ((uint64_t)stream.st.st_size - afs_data_bytes(&stream.st) > expansion_max)
		return afs_fail(err, EFBIG, "%s has too much in holes: export it, or raise --max-expansion",
				path);
	return print_content(&stream, err);
}

static int print_files(const struct invocation *invocation, const struct afs_host *host,
		       const struct afs_ref_name *ref, struct afs_error *err)
{
	AFS_AUTO(afs_workspace) *ws = NULL;

	if (afs_host_read(host, ref, &ws, err) < 0)
		return afs_error_result(err);
	for (guint i = 1; i < invocation->operands->len; i++)
		if (print_file(ws, invocation->operands->pdata[i], err) < 0)
			return afs_error_result(err);
	return 0;
}

static int run_cat(struct invocation *invocation)
{
	return run_on_session(invocation, print_files);
}

static const struct command_option cat_options[] = {
	{ "max-expansion", 0, "SIZE", "how much of a file may be holes (default: 4Gi)",
	  .size = &expansion_max },
	{ 0 },
};

const struct command cat_command = {
	.name = "cat",
	.operands = "SESSION[@COMMIT] PATH...",
	.operands_min = 2,
	.operands_max = G_MAXUINT,
	.scopes = AFS_SCOPE_STORE,
	.options = cat_options,
	.summary = "Print files of a session",
	.run = run_cat,
};
