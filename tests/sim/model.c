#include "model.h"

#include "ledger.h"

#include <fcntl.h>

#include "scheduler.h"

#define FOLDER "folder"

static const char *const names[SIM_FILES] = { "a", "b", "c", "x", "y", "z" };
static GPtrArray *versions;

void sim_model_begin(void)
{
	g_clear_pointer(&versions, g_ptr_array_unref);
	versions = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(versions, g_new0(struct sim_version, 1));
}

unsigned sim_next_version(void)
{
	return versions->len;
}

const struct sim_version *sim_version(unsigned number)
{
	sim_require(number < versions->len, "no operation made version %u", number);
	return versions->pdata[number];
}

bool sim_includes(unsigned later, unsigned earlier)
{
	while (later > earlier)
		later = sim_version(later)->parent;
	return later == earlier;
}

unsigned sim_roll_back(unsigned from, unsigned to)
{
	struct sim_version *version = g_memdup2(sim_version(to), sizeof(*version));

	sim_trace("going back to version %u makes version %u of %u", to, versions->len, from);
	version->parent = from;
	g_ptr_array_add(versions, version);
	return versions->len - 1;
}

bool sim_stamp_between(unsigned stamp, unsigned later, unsigned earlier)
{
	while (later > earlier && sim_version(later)->stamp != stamp)
		later = sim_version(later)->parent;
	return sim_version(later)->stamp == stamp && sim_includes(later, earlier);
}

static bool is_in_folder(unsigned file)
{
	return file >= SIM_FILES / 2;
}

/* An operation on one file, which on success makes the same change to `next`. */
struct operation {
	struct afs_workspace *ws;
	struct afs_call *call;
	struct sim_version next;
	struct sim_file *file; /* in next */
	unsigned index;
	uint64_t folder, ino;
};

static uint64_t directory_of(const struct operation *op, unsigned file)
{
	return is_in_folder(file) ? op->folder : AFS_ROOT_INO;
}

static int make_folder(struct operation *op)
{
	struct stat st;

	op->next.has_folder = true;
	return afs_create(op->ws, op->call, AFS_ROOT_INO, FOLDER,
			  &(struct afs_new_inode){ .mode = S_IFDIR | 0755 }, &st);
}

static int create(struct operation *op)
{
	struct stat st;

	op->file->exists = true;
	/* As if it stayed open, so that removing it leaves an orphan. */
	op->call->hold = sim_one_in(4);
	return afs_create(op->ws, op->call, directory_of(op, op->index), names[op->index],
			  &(struct afs_new_inode){ .mode = S_IFREG | 0644 }, &st);
}

static int write_range(struct operation *op)
{
	unsigned start = sim_below(SIM_FILE_BYTES), size = 1 + sim_below(SIM_FILE_BYTES - start);
	uint8_t mask = sim_one_in(2) ? 0xff : 1; /* the latter compresses */

	for (unsigned at = start; at < start + size; at++)
		op->file->data[at] = (sim_random() & mask) | 2;

	int rc = afs_write(op->ws, op->call, op->ino, start, afs_bytes_at(op->file->data + start, size), 0);

	for (unsigned at = start; at < start + size; at++)
		op->file->writers[at] = (uint16_t)sim_next_version();
	op->file->size = MAX(op->file->size, start + size);
	return rc;
}

static void clear(struct sim_file *file, unsigned start, unsigned end)
{
	for (unsigned at = start; at < end; at++)
		file->data[at] = file->writers[at] = 0;
}

static int resize(struct operation *op)
{
	struct stat st;

	op->file->size = sim_below(SIM_FILE_BYTES);
	clear(op->file, op->file->size, SIM_FILE_BYTES);
	return afs_setattr(op->ws, op->call, op->ino, AFS_SET_SIZE,
			   &(struct stat){ .st_size = op->file->size }, &st);
}

static int punch(struct operation *op)
{
	unsigned start = sim_below(SIM_FILE_BYTES), size = 1 + sim_below(SIM_FILE_BYTES - start);

	clear(op->file, start, start + size);
	return afs_fallocate(op->ws, op->call, op->ino, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start,
			     size);
}

static int remove_file(struct operation *op)
{
	*op->file = (struct sim_file){ 0 };
	return afs_unlink(op->ws, op->call, directory_of(op, op->index), names[op->index]);
}

static int move(struct operation *op)
{
	unsigned places = op->next.has_folder ? SIM_FILES : SIM_FILES / 2;
	unsigned to = (op->index + 1 + sim_below(places - 1)) % places;

	op->next.files[to] = *op->file;
	*op->file = (struct sim_file){ 0 };
	return afs_rename(op->ws, op->call, directory_of(op, op->index), names[op->index],
			  directory_of(op, to), names[to], 0);
}

static const struct change {
	const char *name;
	int (*make)(struct operation *op);
} folder_change = { "mkdir for", make_folder }, new_file_change = { "create", create },
  file_changes[] = {
	  { "write", write_range }, { "write", write_range },  { "write", write_range },
	  { "write", write_range }, { "write", write_range },  { "truncate", resize },
	  { "punch", punch },       { "unlink", remove_file }, { "rename", move },
  };

static int read_bytes(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, struct sim_file *file)
{
	size_t size = 0;
	int rc = afs_read(ws, call, ino, 0, file->data, sizeof(file->data), &size);

	file->exists = true;
	file->size = (unsigned)size;
	return rc;
}

static int read_file(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, struct sim_file *file)
{
	int rc = read_bytes(ws, call, ino, file);

	sim_require(rc == 0 || rc == -EIO || !call->may_wait || !sim_self()->process ||
			    (rc == -ESTALE && !sim_is_retained(sim_self()->process)),
		    "P7: a read gave: %s", g_strerror(-rc));
	return rc;
}

static void require_same(const struct sim_file *found, unsigned version, unsigned index)
{
	const struct sim_file *wanted = &sim_version(version)->files[index];

	sim_require(found->exists == wanted->exists && found->size == wanted->size &&
			    memcmp(found->data, wanted->data, wanted->size) == 0,
		    "P4, P7: file %s is not as version %u has it", names[index], version);
}

static int find(struct operation *op)
{
	struct stat st = { 0 };
	int rc = op->next.has_folder ? afs_lookup(op->ws, op->call, AFS_ROOT_INO, FOLDER, &st) : 0;

	op->folder = st.st_ino;
	if (rc == 0 && op->file->exists)
		rc = afs_lookup(op->ws, op->call, directory_of(op, op->index), names[op->index], &st);
	op->ino = st.st_ino;
	return rc;
}

static int make_change(struct operation *op, unsigned *version)
{
	const struct change *change = op->file->exists ? &file_changes[sim_below(G_N_ELEMENTS(file_changes))]
				      : directory_of(op, op->index) ? &new_file_change
								    : &folder_change;

	sim_self()->changing = true;

	int rc = change->make(op);

	sim_self()->changing = false;
	if (rc < 0)
		return rc;
	sim_trace("%s %s makes version %u of %u", change->name, names[op->index], versions->len, *version);
	op->next.parent = *version;
	op->next.stamp = *version = versions->len;
	g_ptr_array_add(versions, g_memdup2(&op->next, sizeof(op->next)));
	return 0;
}

int sim_operate(struct afs_workspace *ws, struct afs_call *call, unsigned *version)
{
	struct operation op = { .ws = ws, .call = call, .next = *sim_version(*version) };
	struct sim_file found;

	/* Drawing again favours files that exist, so that short runs reach their data. */
	op.index = sim_below(SIM_FILES);
	for (int i = 0; i < 3 && !op.next.files[op.index].exists; i++)
		op.index = sim_below(SIM_FILES);
	op.file = &op.next.files[op.index];

	int rc = find(&op);

	if (rc == 0 && (!op.file->exists || !sim_one_in(6)))
		rc = make_change(&op, version);
	else if (rc == 0 && (rc = read_file(ws, call, op.ino, &found)) == 0)
		require_same(&found, *version, op.index);
	if (rc == -EWOULDBLOCK && !call->may_wait)
		return rc;
	sim_require(rc == 0 || call->err.code, "an operation on %s in version %u gave: %s", names[op.index],
		    *version, g_strerror(-rc));
	return rc;
}

/* 1 if the name exists. Raises *stamp to the last version that changed it. */
static int look(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name,
		uint64_t *ret_ino, unsigned *stamp)
{
	struct stat st;
	int rc = name ? afs_lookup(ws, call, dir, name, &st) : afs_getattr(ws, call, dir, &st);

	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	*ret_ino = st.st_ino;
	*stamp = MAX(*stamp, (unsigned)(st.st_ctim.tv_nsec % SIM_STAMPS));
	return 1;
}

int sim_observe(struct afs_workspace *ws, struct afs_call *call, unsigned *ret_stamp)
{
	struct sim_file found[SIM_FILES] = { 0 };
	uint64_t root = 0, folder = 0, ino = 0;
	unsigned version = 0;
	int rc = look(ws, call, AFS_ROOT_INO, NULL, &root, &version);

	if (rc >= 0)
		rc = look(ws, call, root, FOLDER, &folder, &version);
	for (unsigned i = 0; rc >= 0 && i < (folder ? SIM_FILES : SIM_FILES / 2); i++)
		if ((rc = look(ws, call, is_in_folder(i) ? folder : root, names[i], &ino, &version)) > 0)
			rc = read_file(ws, call, ino, &found[i]);
	if (rc < 0)
		return rc;
	sim_require(sim_version(version)->has_folder == (folder != 0),
		    "P4: the folder is not as version %u has it", version);
	for (unsigned i = 0; i < SIM_FILES; i++)
		require_same(&found[i], version, i);
	*ret_stamp = version;
	return 0;
}

struct sim_handle sim_hold(struct afs_workspace *ws, unsigned version)
{
	struct afs_call call = { .hold = true };
	unsigned index = sim_below(SIM_FILES / 2);
	struct stat st;

	if (afs_lookup(ws, &call, AFS_ROOT_INO, names[index], &st) < 0)
		return (struct sim_handle){ 0 };
	return (struct sim_handle){ st.st_ino, version, index };
}

void sim_check_handle(struct afs_workspace *ws, struct sim_handle held)
{
	struct afs_call call = { .may_wait = true };
	struct sim_file found;

	if (!held.handle)
		return;

	int rc = read_bytes(ws, &call, held.handle, &found);

	sim_require(rc == 0 || rc == -ESTALE || rc == -EIO, "invariant 10: an old handle gave: %s",
		    g_strerror(-rc));
	if (rc == 0)
		require_same(&found, held.version, held.index);
	else if (rc == -ESTALE)
		sim_count("rollback: an old handle went stale");
	afs_forget(ws, held.handle, 1);
}
