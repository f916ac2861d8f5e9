#include "progress.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system.h"

#define INTERVAL_MS 200
#define ERASE_LINE "\r\033[K"

void progress_update(struct progress *progress, uint64_t files, uint64_t bytes)
{
	int64_t now_ms = afs_system.monotonic_ms();

	if (now_ms < progress->due_ms)
		return;
	progress->due_ms = now_ms + INTERVAL_MS;
	if (!isatty(STDERR_FILENO))
		return;

	g_autofree char *done = g_format_size(bytes);
	g_autofree char *total = progress->total_bytes ? g_format_size(progress->total_bytes) : NULL;

	fprintf(stderr, ERASE_LINE "%s: %" PRIu64 " files, %s%s%s", progress->verb, files, done,
		total ? " of " : "", total ?: "");
	progress->shown = true;
}

void progress_end(struct progress *progress)
{
	if (progress->shown)
		fputs(ERASE_LINE, stderr);
	progress->shown = false;
}
