/* Copies a read-only workspace's files out: first a plan of what may leave, then one writer of it. */
#pragma once

#include "transfer/walk.h"

#define AFS_EXPANSION_DEFAULT (4 * AFS_GIB)
#define AFS_EXPORT_BUFFER_BYTES AFS_MIB

enum afs_export_kind {
	AFS_EXPORT_DIRECTORY,
	AFS_EXPORT_TAR,
	AFS_EXPORT_ZIP,
	AFS_EXPORT_OBJECTS,
};

struct afs_export_request {
	struct afs_workspace *ws;
	enum afs_export_kind kind;
	const char *top;          /* the directory whose content is exported; "" for the root */
	const char *const *paths; /* below top; with none, everything */
	size_t path_count;
	size_t name_max; /* of a whole name in the destination; 0 for no limit */
	bool keep_git, keep_outside_links;
	uint64_t expansion_max; /* bytes that holes and hard links may add where they are written out */
	/* May be NULL. Called from any thread, one call at a time. */
	void (*progress)(void *arg, uint64_t files, uint64_t bytes);
	void *arg;
};

enum afs_export_reason {
	/* Left out: */
	AFS_EXPORT_GIT,
	AFS_EXPORT_OUTSIDE_LINK,
	AFS_EXPORT_SPECIAL,
	AFS_EXPORT_LINK,       /* an object cannot be one */
	AFS_EXPORT_UNFIT_NAME, /* for this kind of destination */
	/* Exported, with a warning: */
	AFS_EXPORT_BARE_REPOSITORY,
	AFS_EXPORT_CASE_CLASH,
	AFS_EXPORT_REASONS
};

struct afs_export_item {
	const char *path;        /* from the workspace's root */
	const char *name;        /* the end of path, from top on */
	const char *target;      /* of a symbolic link */
	const char *original;    /* the name of an earlier item, if this is to be a hard link to that */
	struct stat st;          /* with only the mode bits that may leave */
	uint64_t position;       /* how much is fetched ahead for earlier items */
	uint64_t fetched_before; /* under the lock: fetched_bytes when this was asked for */
};

struct afs_export {
	struct afs_export_request request;
	GArray *items;                        /* each directory before its content */
	GPtrArray *notes[AFS_EXPORT_REASONS]; /* names */
	uint64_t files, directories, links, bytes;

	GStringChunk *texts;
	GMutex lock; /* guards the rest */
	size_t fetched_items;
	uint64_t fetched_bytes; /* as stored */
	uint64_t files_done, bytes_done;
};

/* Reads no file's content. Borrows all that request points to. -EFBIG: past expansion_max. */
int afs_export_plan(const struct afs_export_request *request, struct afs_export **ret, struct afs_error *err);
void afs_export_free(struct afs_export *export);
AFS_DEFINE_AUTO(afs_export, afs_export_free)

/* dir must be empty or missing. A failure leaves what was written. */
int afs_export_to_directory(struct afs_export *export, const char *dir, struct afs_error *err);
/* The store must hold nothing. */
int afs_export_to_objects(struct afs_export *export, struct afs_store *store, struct afs_error *err);

struct afs_archive_format {
	const char *suffix; /* without the first dot */
	enum afs_export_kind kind;
	const char *filter; /* libarchive's name for it, or NULL */
};

/* By a suffix such as "tar.gz", or by a file name that ends with one, in any case. NULL if there is none. */
const struct afs_archive_format *afs_archive_format_named(const char *suffix);
const struct afs_archive_format *afs_archive_format_of(const char *path);
/* After a failure the archive has no end, so that readers see it is not whole. */
int afs_export_to_archive(struct afs_export *export, const struct afs_archive_format *format, int fd,
			  struct afs_error *err);

/* For writers, from any thread. */

static inline const struct afs_export_item *afs_export_item(const struct afs_export *export, size_t index)
{
	return &g_array_index(export->items, struct afs_export_item, index);
}

/* Also starts to fetch the files that follow. */
struct afs_file_stream afs_export_open(struct afs_export *export, size_t index);
void afs_export_count(struct afs_export *export, uint64_t files, uint64_t bytes);
