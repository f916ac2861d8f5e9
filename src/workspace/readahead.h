/* Guesses at what will be read next: further on in a large file, or the neighbours of small ones.
 * Under the workspace's lock. */
#pragma once

#include "workspace/reader.h"

#define AFS_READ_STREAMS 8
#define AFS_MISSED_PACKS 16
#define AFS_MISSED_FILES 7

struct afs_readahead {
	struct afs_read_stream {
		uint64_t ino;
		uint64_t start, next; /* what has been read in order */
		uint64_t fetched;     /* how far ahead has been asked for */
		uint64_t used;
	} streams[AFS_READ_STREAMS];
	uint64_t clock;

	struct afs_missed_pack {
		struct afs_id id;
		uint32_t offset;
	} missed[AFS_MISSED_PACKS];
	unsigned next_missed;
	uint64_t missed_entries;
	unsigned whole_packs; /* fetched in quick succession */
	int64_t whole_pack_ms;

	struct afs_missed_file {
		uint64_t ino, misses;
		uint64_t gathered; /* how far from its start it has been asked for */
	} files[AFS_MISSED_FILES];
};

/* The part of a file to fetch now. It may be empty. */
struct afs_read_plan {
	uint64_t start, end;
	bool streaming;
};

/* Notes a read of [start, end) of a file. */
struct afs_read_plan afs_readahead_follow(struct afs_readahead *ahead, const struct afs_budget *budget,
					  const struct afs_inode *inode, uint64_t start, uint64_t end);

/* What was planned for ino from offset on could not be asked for, and should be planned again. */
void afs_readahead_retreat(struct afs_readahead *ahead, uint64_t ino, uint64_t offset);

/* Notes that a frame of a small file was not on this host, and says whether to fetch all of its pack. */
bool afs_readahead_wants_pack(struct afs_readahead *ahead, const struct afs_ref *frame);
/* Having said yes, whether to fetch the packs of other files near it too. */
bool afs_readahead_wants_more_packs(struct afs_readahead *ahead, const struct afs_ref *frame);
/* As the first, for a large file that is read at random. Few misses are remembered, so the wider the reads
 * are spread, the more rarely it says yes. */
bool afs_readahead_revisits_pack(struct afs_readahead *ahead, const struct afs_ref *frame);
/* The same for a frame in a log entry, and the entries around it. */
bool afs_readahead_wants_entries(struct afs_readahead *ahead, const struct afs_ref *frame);

/* Notes a miss in a large file that is read at random, and says whether the misses have cost as much as
 * fetching all of it would. Then *ret_start is how far that has come. */
bool afs_readahead_wants_file(struct afs_readahead *ahead, uint64_t ino, uint64_t size, uint64_t *ret_start);
void afs_readahead_note_gathered(struct afs_readahead *ahead, uint64_t ino, uint64_t end);
