/* Reads a directory, an archive or a prefix of plain objects, and yields it as a stream of items.
 * It needs libarchive and libgit2, so nothing that the daemon calls may use it. */
#pragma once

#include "transfer/item_stream.h"

#define AFS_SOURCE_ENTRIES_DEFAULT 10000000
/* By default an archive may expand to this, plus so many times its own size. */
#define AFS_SOURCE_EXPANSION_BYTES AFS_GIB
#define AFS_SOURCE_EXPANSION_RATIO 100

enum afs_source_note {
	AFS_NOTE_EXCLUDED,
	AFS_NOTE_IGNORED,
	AFS_NOTE_SPECIAL,      /* a FIFO, socket or device, left out */
	AFS_NOTE_CREDENTIALS,  /* a git configuration that went in without them */
	AFS_NOTE_OUTSIDE_LINK, /* a symbolic link that went in, and whose text leads out of the tree */
	AFS_SOURCE_NOTES,
};

struct afs_source_report {
	uint64_t entries, bytes; /* read so far */
	struct {
		uint64_t count;
		char first[256]; /* the start of its path */
	} notes[AFS_SOURCE_NOTES];
};

struct afs_source_config {
	const char *name;            /* a directory, an archive, or "-" for an archive on standard input */
	struct afs_store *objects;   /* if set, the source is all of this store, and name is for messages */
	const char *into;            /* the directory that gets the source's top; NULL for the root */
	const GPtrArray *excludes;   /* lines of a .gitignore at the source's top; may be NULL */
	bool all;                    /* take what git ignores in a directory, too */
	uint64_t bytes_max;          /* of data; 0 limits only an archive, by its size */
	uint64_t entries_max;        /* 0 gives the default */
	const char *spool_dir;       /* for a zip archive on a pipe, whose index is at its end */
	const char *const *own_dirs; /* agentfs's own, which are left out; ends with NULL; may be NULL */
	/* May be NULL. Called often, on the thread that reads. False ends the reading with -EINTR. */
	bool (*proceed)(void *arg, const struct afs_source_report *report);
	void *arg;
};

/* Does not close the stream. report starts zeroed. */
int afs_source_read(const struct afs_source_config *config, struct afs_item_writer *writer,
		    struct afs_source_report *report, struct afs_error *err);
