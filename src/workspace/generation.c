#include "workspace/generation.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "base/system.h"
#include "workspace/files.h"

#define CHANGE_MAX (16 * AFS_MIB)

struct file_header {
	char magic[4];
	uint32_t version;
	struct afs_id journal;
	uint64_t sequence;
	struct afs_id parent_journal;
	uint64_t parent_sequence, parent_size, epoch;
	uint64_t hash;
};

struct record_header {
	uint32_t change_size, payload_size;
	uint64_t hash;
};

G_STATIC_ASSERT(sizeof(struct file_header) == AFS_JOURNAL_HEADER_SIZE && sizeof(struct record_header) == 16);

static const char magic[4] = { 'A', 'F', 'S', 'J' };

static struct afs_generation *generation_new(int dir_fd, uint64_t epoch, struct afs_usage usage)
{
	struct afs_generation *generation = g_atomic_rc_box_new0(struct afs_generation);

	generation->changes = (struct afs_changes){ afs_table_new(), afs_ranges_new(), usage };
	generation->epoch = epoch;
	generation->dir_fd = dir_fd;
	generation->fd = -1;
	return generation;
}

struct afs_generation *afs_generation_first(int dir_fd, uint64_t epoch, const struct afs_entry *commit)
{
	struct afs_generation *generation = generation_new(dir_fd, epoch, commit->state.usage);

	generation->lineage = (struct afs_lineage){ afs_id_new(), 1 };
	generation->parent = commit->lineage;
	return generation;
}

struct afs_generation *afs_generation_next(const struct afs_generation *previous)
{
	struct afs_generation *generation =
		generation_new(previous->dir_fd, previous->epoch, previous->changes.usage);

	generation->lineage = generation->parent = previous->lineage;
	generation->lineage.sequence++;
	generation->parent_size = previous->size;
	return generation;
}

struct afs_generation *afs_generation_ref(struct afs_generation *generation)
{
	return generation ? g_atomic_rc_box_acquire(generation) : NULL;
}

static void generation_clear(void *arg)
{
	struct afs_generation *generation = arg;

	afs_table_free(generation->changes.records);
	g_tree_unref(generation->changes.ranges);
	afs_closep(&generation->fd);
}

void afs_generation_unref(struct afs_generation *generation)
{
	if (generation)
		g_atomic_rc_box_release_full(generation, generation_clear);
}

size_t afs_generation_memory(const struct afs_generation *generation)
{
	return generation->changes.records->memory +
	       (size_t)g_tree_nnodes(generation->changes.ranges) * AFS_RANGE_MEMORY;
}

/* Names sort by journal, and then in the order to replay. */
static char *file_name(const struct afs_generation *generation)
{
	uint64_t journal;

	memcpy(&journal, &generation->lineage.journal, sizeof(journal));
	return g_strdup_printf("%016" PRIx64 "-%016" PRIx64 AFS_JOURNAL_SUFFIX,
			       (uint64_t)GUINT64_FROM_BE(journal), generation->lineage.sequence);
}

static uint64_t file_header_hash(const struct file_header *header)
{
	return afs_hash(afs_bytes_at(header, offsetof(struct file_header, hash)), 0);
}

static int create_file(struct afs_generation *generation)
{
	g_autofree char *name = file_name(generation);
	AFS_AUTO_FD int fd = openat(generation->dir_fd, name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct file_header header = {
		.version = GUINT32_TO_LE(AFS_FORMAT_VERSION),
		.journal = generation->lineage.journal,
		.sequence = GUINT64_TO_LE(generation->lineage.sequence),
		.parent_journal = generation->parent.journal,
		.parent_sequence = GUINT64_TO_LE(generation->parent.sequence),
		.parent_size = GUINT64_TO_LE(generation->parent_size),
		.epoch = GUINT64_TO_LE(generation->epoch),
	};

	memcpy(header.magic, magic, sizeof(magic));
	generation->salt = file_header_hash(&header);
	header.hash = GUINT64_TO_LE(generation->salt);
	if (fd < 0 || afs_pwrite_all(fd, afs_bytes_at(&header, sizeof(header)), 0) < 0)
		return -errno;
	generation->fd = g_steal_fd(&fd);
	return 0;
}

static uint64_t next_position(const struct afs_generation *generation)
{
	return MAX(generation->size, sizeof(struct file_header));
}

/* Seeded by file and position, so that neither stale bytes nor a file's content can pass for a record. */
static uint64_t record_hash(const struct afs_generation *generation, struct afs_bytes change,
			    struct afs_bytes payload)
{
	return GUINT64_TO_LE(
		afs_hash(change, afs_hash(payload, generation->salt + next_position(generation))));
}

static void apply(struct afs_generation *generation, struct afs_bytes change, size_t payload_size)
{
	uint64_t payload_position = next_position(generation) + sizeof(struct record_header) + change.size;

	if (!generation->size)
		generation->first_change_ms = afs_system.monotonic_ms();
	afs_change_apply(change, payload_position, &generation->changes);
	generation->size = payload_position + payload_size;
}

int afs_generation_append(struct afs_generation *generation, struct afs_bytes change,
			  struct afs_bytes payload)
{
	int rc = generation->fd < 0 ? create_file(generation) : 0;

	g_assert(payload.size <= AFS_WRITE_MAX);
	/* Only a forged inode has so much to delete. */
	if (change.size > CHANGE_MAX)
		return -E2BIG;
	if (rc < 0)
		return rc;

	struct record_header header = { GUINT32_TO_LE(change.size), GUINT32_TO_LE(payload.size),
					record_hash(generation, change, payload) };
	struct iovec parts[] = { { &header, sizeof(header) },
				 { (void *)change.data, change.size },
				 { (void *)payload.data, payload.size } };

	rc = afs_pwritev_all(generation->fd, parts, payload.size ? 3 : 2, next_position(generation));
	if (rc == 0)
		apply(generation, change, payload.size);
	else if (ftruncate(generation->fd, (off_t)next_position(generation)) < 0)
		return -errno;
	return rc;
}

int afs_generation_flush(struct afs_generation *generation, struct afs_error *err)
{
	AFS_LOCKED(&generation->flush_lock);

	if (fdatasync(generation->fd) < 0 || (!generation->name_is_durable && fsync(generation->dir_fd) < 0))
		generation->flush_error = errno;
	if (generation->flush_error)
		return afs_fail(err, generation->flush_error, "flush the journal: %s",
				g_strerror(generation->flush_error));
	generation->name_is_durable = true;
	return 0;
}

int afs_generation_read(const struct afs_generation *generation, uint64_t position, void *buffer, size_t size,
			struct afs_error *err)
{
	if (afs_pread_all(generation->fd, buffer, size, position) < 0)
		return afs_fail(err, EIO, "read the journal: %s", g_strerror(errno));
	return 0;
}

void afs_generation_discard(const struct afs_generation *generation)
{
	g_autofree char *name = file_name(generation);

	unlinkat(generation->dir_fd, name, 0);
}

/* 1 if it applied one, 0 at the end or at a bad record. */
static int load_record(struct afs_generation *generation, GByteArray *buffer)
{
	uint64_t position = next_position(generation);
	struct record_header header;
	int rc = afs_pread_all(generation->fd, &header, sizeof(header), position);

	if (rc < 0)
		return rc == -ENODATA ? 0 : rc;

	size_t change_size = GUINT32_FROM_LE(header.change_size),
	       payload_size = GUINT32_FROM_LE(header.payload_size);

	if (!change_size || change_size > CHANGE_MAX || payload_size > AFS_WRITE_MAX)
		return 0;
	g_byte_array_set_size(buffer, (guint)(change_size + payload_size));
	rc = afs_pread_all(generation->fd, buffer->data, buffer->len, position + sizeof(header));
	if (rc < 0)
		return rc == -ENODATA ? 0 : rc;

	struct afs_bytes change = afs_bytes_at(buffer->data, change_size);

	if (record_hash(generation, change, afs_bytes_at(buffer->data + change_size, payload_size)) !=
		    header.hash ||
	    !afs_change_is_valid(change, payload_size))
		return 0;
	apply(generation, change, payload_size);
	return 1;
}

int afs_generation_load(int dir_fd, const char *name, struct afs_generation **ret, struct afs_error *err)
{
	AFS_AUTO_FD int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	struct file_header header = { 0 };

	if (fd < 0 || (afs_pread_all(fd, &header, sizeof(header), 0) < 0 && errno != ENODATA))
		return afs_fail_errno(err, "read the journal %s", name);
	if (memcmp(header.magic, magic, sizeof(magic)) != 0 ||
	    file_header_hash(&header) != GUINT64_FROM_LE(header.hash))
		return afs_fail(err, EBADMSG, "the journal %s has a damaged header", name);
	if (GUINT32_FROM_LE(header.version) > AFS_FORMAT_VERSION)
		return afs_fail(err, EPROTONOSUPPORT,
				"the journal %s was written by a later agentfs: upgrade this one", name);

	AFS_AUTO(afs_generation) *generation =
		generation_new(dir_fd, GUINT64_FROM_LE(header.epoch), (struct afs_usage){ 0 });
	g_autoptr(GByteArray) buffer = g_byte_array_new();
	int rc;

	generation->lineage = (struct afs_lineage){ header.journal, GUINT64_FROM_LE(header.sequence) };
	generation->parent =
		(struct afs_lineage){ header.parent_journal, GUINT64_FROM_LE(header.parent_sequence) };
	generation->parent_size = GUINT64_FROM_LE(header.parent_size);
	generation->salt = GUINT64_FROM_LE(header.hash);
	generation->fd = g_steal_fd(&fd);
	while ((rc = load_record(generation, buffer)) > 0)
		continue;
	if (rc < 0)
		return afs_fail_errno(err, "read the journal %s", name);
	/* Committing these would make an entry that nobody can read. */
	if (generation->lineage.sequence > INT64_MAX ||
	    (generation->size && generation->changes.usage.next_ino <= AFS_ROOT_INO))
		return afs_fail(err, EBADMSG, "the journal %s is malformed", name);
	*ret = g_steal_pointer(&generation);
	return 0;
}
