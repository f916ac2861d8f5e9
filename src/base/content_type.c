#include "base/content_type.h"

#include <glib.h>
#include <string.h>

/* Our own table, so that every host gives a file the same type. */
static const struct {
	const char *suffix, *type;
} types[] = {
	{ ".avif", "image/avif" },
	{ ".bmp", "image/bmp" },
	{ ".bz2", "application/x-bzip2" },
	{ ".css", "text/css" },
	{ ".csv", "text/csv" },
	{ ".diff", "text/x-diff" },
	{ ".doc", "application/msword" },
	{ ".docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document" },
	{ ".flac", "audio/flac" },
	{ ".gif", "image/gif" },
	{ ".gz", "application/gzip" },
	{ ".htm", "text/html" },
	{ ".html", "text/html" },
	{ ".ico", "image/vnd.microsoft.icon" },
	{ ".ipynb", "application/x-ipynb+json" },
	{ ".jpeg", "image/jpeg" },
	{ ".jpg", "image/jpeg" },
	{ ".js", "text/javascript" },
	{ ".json", "application/json" },
	{ ".jsonl", "application/x-ndjson" },
	{ ".log", "text/plain" },
	{ ".md", "text/markdown" },
	{ ".mjs", "text/javascript" },
	{ ".mov", "video/quicktime" },
	{ ".mp3", "audio/mpeg" },
	{ ".mp4", "video/mp4" },
	{ ".ndjson", "application/x-ndjson" },
	{ ".ogg", "audio/ogg" },
	{ ".parquet", "application/vnd.apache.parquet" },
	{ ".patch", "text/x-diff" },
	{ ".pdf", "application/pdf" },
	{ ".png", "image/png" },
	{ ".pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation" },
	{ ".py", "text/x-python" },
	{ ".svg", "image/svg+xml" },
	{ ".tar", "application/x-tar" },
	{ ".tgz", "application/gzip" },
	{ ".tif", "image/tiff" },
	{ ".tiff", "image/tiff" },
	{ ".toml", "application/toml" },
	{ ".tsv", "text/tab-separated-values" },
	{ ".txt", "text/plain" },
	{ ".wasm", "application/wasm" },
	{ ".wav", "audio/wav" },
	{ ".webm", "video/webm" },
	{ ".webp", "image/webp" },
	{ ".woff2", "font/woff2" },
	{ ".xls", "application/vnd.ms-excel" },
	{ ".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" },
	{ ".xml", "application/xml" },
	{ ".xz", "application/x-xz" },
	{ ".yaml", "application/yaml" },
	{ ".yml", "application/yaml" },
	{ ".zip", "application/zip" },
	{ ".zst", "application/zstd" },
};

const char *afs_content_type(const char *path)
{
	const char *suffix = strrchr(path, '.');

	for (size_t i = 0; suffix && i < G_N_ELEMENTS(types); i++)
		if (g_ascii_strcasecmp(suffix, types[i].suffix) == 0)
			return types[i].type;
	return "application/octet-stream";
}
