/* What the readers of each kind of source share. Their paths are clean, and relative to the source's top. */
#pragma once

#include "transfer/ignore.h"
#include "transfer/source.h"

struct afs_reading {
	const struct afs_source_config *config;
	struct afs_item_writer *writer;
	struct afs_source_report *report;
	struct afs_error *err;
	char *into;
	struct afs_ignore *excludes; /* or NULL */
	/* A git configuration that has begun, which is held back until it is whole. */
	struct afs_item held;
	GString *held_text;
};

int afs_read_directory(struct afs_reading *reading, int fd);
int afs_read_archive(struct afs_reading *reading, int fd);
int afs_read_objects(struct afs_reading *reading);

void afs_reading_note(struct afs_reading *reading, enum afs_source_note note, const char *path);
/* Fails once the caller wants no more. */
int afs_reading_proceed(struct afs_reading *reading);
/* Counts an entry. 1 if it is wanted, 0 if it is excluded. */
int afs_reading_admit(struct afs_reading *reading, const char *path, bool is_dir);
/* Whether the file's content may be changed on its way in. */
bool afs_reading_rewrites(const struct afs_reading *reading, const char *path);

/* As the calls of ingest.h. */
int afs_reading_begin(struct afs_reading *reading, const struct afs_item *item);
int afs_reading_write(struct afs_reading *reading, uint64_t offset, struct afs_bytes data);
int afs_reading_end(struct afs_reading *reading);
/* All of an item that has no data. */
int afs_reading_put(struct afs_reading *reading, const struct afs_item *item);
