/* The floor: a FUSE filesystem that keeps everything in memory and stores nothing, so that no real one
 * can be faster with the same kernel settings. It asks the kernel for as few requests as it can: endless
 * lifetimes, negative entries, and no OPEN, CREATE, FLUSH, OPENDIR or xattrs. The kernel checks
 * permissions and most of a call's preconditions. Usage: floor DIR; it runs until DIR is unmounted. */
#define FUSE_USE_VERSION 314

#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <glib.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FOREVER_S 1e9
#define POLL_US 100
#define MAX_FILE_BYTES G_MAXINT

struct node {
	struct stat st;
	uint64_t lookups;  /* the kernel's references */
	GByteArray *data;  /* a file's bytes, or a link's target with its NUL */
	GHashTable *names; /* a directory's entries, by name */
	GPtrArray *slots;  /* the same by offset; a removed one leaves NULL, so offsets are stable */
};

struct entry {
	struct node *node;
	guint slot;
	char name[];
};

static struct node *root;

static struct node *node_of(fuse_ino_t id)
{
	return id == FUSE_ROOT_ID ? root : (struct node *)(uintptr_t)id;
}

static void mark_changed(struct node *node)
{
	clock_gettime(CLOCK_REALTIME_COARSE, &node->st.st_ctim);
}

static void mark_modified(struct node *node)
{
	mark_changed(node);
	node->st.st_mtim = node->st.st_ctim;
}

static struct node *node_new(mode_t mode, uid_t uid, gid_t gid)
{
	static ino_t last_ino;
	struct node *node = g_new0(struct node, 1);

	node->st = (struct stat){ .st_ino = ++last_ino, .st_mode = mode, .st_uid = uid, .st_gid = gid };
	mark_modified(node);
	node->st.st_atim = node->st.st_mtim;
	if (S_ISDIR(mode)) {
		node->names = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
		node->slots = g_ptr_array_new();
	} else {
		node->data = g_byte_array_new();
	}
	return node;
}

static void free_if_unused(struct node *node)
{
	if (node->st.st_nlink || node->lookups)
		return;
	g_clear_pointer(&node->data, g_byte_array_unref);
	g_clear_pointer(&node->names, g_hash_table_unref);
	g_clear_pointer(&node->slots, g_ptr_array_unref);
	g_free(node);
}

/* Bytes gained before zero_until are cleared; the caller fills in any after it. */
static void resize(struct node *node, off_t size, off_t zero_until)
{
	g_byte_array_set_size(node->data, size);
	if (zero_until > node->st.st_size)
		memset(node->data->data + node->st.st_size, 0, zero_until - node->st.st_size);
	node->st.st_size = size;
	node->st.st_blocks = (size + 511) / 512;
}

static struct entry *find(fuse_ino_t parent, const char *name)
{
	return g_hash_table_lookup(node_of(parent)->names, name);
}

/* A directory has one link, which tools read as "subdirectories are not counted". */
static void attach(fuse_ino_t parent, const char *name, struct node *node)
{
	struct node *dir = node_of(parent);
	size_t name_bytes = strlen(name) + 1;
	struct entry *entry = g_malloc(sizeof(*entry) + name_bytes);

	*entry = (struct entry){ .node = node, .slot = dir->slots->len };
	memcpy(entry->name, name, name_bytes);
	g_ptr_array_add(dir->slots, entry);
	g_hash_table_insert(dir->names, entry->name, entry);
	node->st.st_nlink++;
	mark_changed(node);
	mark_modified(dir);
}

static int detach(fuse_ino_t parent, struct entry *entry)
{
	struct node *dir = node_of(parent), *node = entry->node;

	if (node->names && node->st.st_nlink == 1 && g_hash_table_size(node->names))
		return ENOTEMPTY;
	dir->slots->pdata[entry->slot] = NULL;
	g_hash_table_remove(dir->names, entry->name);
	node->st.st_nlink--;
	mark_changed(node);
	mark_modified(dir);
	free_if_unused(node);
	return 0;
}

/* A NULL node makes a negative entry. */
static void reply_entry(fuse_req_t req, struct node *node)
{
	struct fuse_entry_param reply = { .attr_timeout = FOREVER_S, .entry_timeout = FOREVER_S };

	if (node) {
		reply.ino = (uintptr_t)node;
		reply.attr = node->st;
		node->lookups++;
	}
	fuse_reply_entry(req, &reply);
}

static struct node *create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	const struct fuse_ctx *caller = fuse_req_ctx(req);
	struct node *node = node_new(mode, caller->uid, caller->gid);

	attach(parent, name, node);
	return node;
}

static void on_init(void *userdata G_GNUC_UNUSED, struct fuse_conn_info *conn)
{
	/* Without OPEN, O_TRUNC must come as SETATTR; and nothing changes behind the kernel's back. */
	conn->want &= ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_AUTO_INVAL_DATA);
	conn->want |= conn->capable & (FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_PARALLEL_DIROPS);
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct entry *entry = find(parent, name);

	reply_entry(req, entry ? entry->node : NULL);
}

static void on_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
	node_of(id)->lookups -= lookups;
	free_if_unused(node_of(id));
	fuse_reply_none(req);
}

static void on_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file G_GNUC_UNUSED)
{
	fuse_reply_attr(req, &node_of(id)->st, FOREVER_S);
}

static void on_setattr(fuse_req_t req, fuse_ino_t id, struct stat *to, int which, struct fuse_file_info *file)
{
	struct node *node = node_of(id);

	if (which & FUSE_SET_ATTR_SIZE) {
		if (to->st_size > MAX_FILE_BYTES) {
			fuse_reply_err(req, EFBIG);
			return;
		}
		resize(node, to->st_size, to->st_size);
		mark_modified(node);
	}
	if (which & FUSE_SET_ATTR_MODE)
		node->st.st_mode = to->st_mode;
	if (which & FUSE_SET_ATTR_UID)
		node->st.st_uid = to->st_uid;
	if (which & FUSE_SET_ATTR_GID)
		node->st.st_gid = to->st_gid;
	if (which & FUSE_SET_ATTR_ATIME)
		node->st.st_atim = to->st_atim;
	if (which & FUSE_SET_ATTR_MTIME)
		node->st.st_mtim = to->st_mtim;
	mark_changed(node);
	on_getattr(req, id, file);
}

static void on_readlink(fuse_req_t req, fuse_ino_t id)
{
	fuse_reply_readlink(req, (const char *)node_of(id)->data->data);
}

/* Makes regular files too: unlike CREATE, it is not followed by a RELEASE. */
static void on_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
	struct node *node = create(req, parent, name, mode);

	node->st.st_rdev = device;
	reply_entry(req, node);
}

static void on_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	reply_entry(req, create(req, parent, name, S_IFDIR | mode));
}

static void on_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
	struct node *node = create(req, parent, name, S_IFLNK | ACCESSPERMS);

	node->st.st_size = strlen(target);
	g_byte_array_append(node->data, (const guint8 *)target, node->st.st_size + 1);
	reply_entry(req, node);
}

static void on_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
	attach(parent, name, node_of(id));
	reply_entry(req, node_of(id));
}

static void on_remove(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	fuse_reply_err(req, detach(parent, find(parent, name)));
}

static int move(fuse_ino_t parent, const char *name, fuse_ino_t new_parent, const char *new_name)
{
	struct entry *from = find(parent, name), *replaced = find(new_parent, new_name);
	int error = replaced ? detach(new_parent, replaced) : 0;

	if (error)
		return error;
	attach(new_parent, new_name, from->node);
	return detach(parent, from);
}

static void on_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
		      const char *new_name, unsigned flags)
{
	fuse_reply_err(req, flags & ~RENAME_NOREPLACE ? EINVAL : move(parent, name, new_parent, new_name));
}

/* ENOSYS tells the kernel never to ask again, and to keep its cache across opens. */
static void on_open(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, struct fuse_file_info *file G_GNUC_UNUSED)
{
	fuse_reply_err(req, ENOSYS);
}

static void on_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
		    struct fuse_file_info *file G_GNUC_UNUSED)
{
	const GByteArray *data = node_of(id)->data;

	if (offset >= data->len)
		fuse_reply_buf(req, NULL, 0);
	else
		fuse_reply_buf(req, (const char *)data->data + offset, MIN(size, data->len - (size_t)offset));
}

static void on_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
		     struct fuse_file_info *file G_GNUC_UNUSED)
{
	struct node *node = node_of(id);
	off_t end = offset + (off_t)size;

	if (end > MAX_FILE_BYTES) {
		fuse_reply_err(req, EFBIG);
		return;
	}
	if (end > node->st.st_size)
		resize(node, end, offset);
	memcpy(node->data->data + offset, bytes, size);
	mark_modified(node);
	fuse_reply_write(req, size);
}

static void on_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
		       struct fuse_file_info *file G_GNUC_UNUSED)
{
	const GPtrArray *slots = node_of(id)->slots;
	g_autofree char *reply = g_malloc(size);
	size_t used = 0;

	for (off_t slot = offset; slot < slots->len; slot++) {
		const struct entry *entry = slots->pdata[slot];

		if (!entry)
			continue;
		size_t needed = fuse_add_direntry(req, reply + used, size - used, entry->name,
						  &entry->node->st, slot + 1);
		if (needed > size - used)
			break;
		used += needed;
	}
	fuse_reply_buf(req, reply, used);
}

static const struct fuse_lowlevel_ops operations = {
	.init = on_init,
	.lookup = on_lookup,
	.forget = on_forget,
	.getattr = on_getattr,
	.setattr = on_setattr,
	.readlink = on_readlink,
	.mknod = on_mknod,
	.mkdir = on_mkdir,
	.symlink = on_symlink,
	.link = on_link,
	.unlink = on_remove,
	.rmdir = on_remove,
	.rename = on_rename,
	.open = on_open,
	.opendir = on_open,
	.read = on_read,
	.write = on_write,
	.readdir = on_readdir,
};

/* Waking a sleeping CPU costs more than a request does, so it polls for a moment before it sleeps. */
static bool serve(struct fuse_session *session)
{
	struct pollfd device = { .fd = fuse_session_fd(session), .events = POLLIN };
	struct fuse_buf request = { 0 };
	gint64 sleep_at_us = 0;
	int got;

	if (fcntl(device.fd, F_SETFL, O_NONBLOCK) < 0) {
		perror("floor: /dev/fuse");
		return false;
	}
	while ((got = fuse_session_receive_buf(session, &request)) > 0 || got == -EAGAIN || got == -EINTR) {
		if (got > 0) {
			fuse_session_process_buf(session, &request);
			sleep_at_us = g_get_monotonic_time() + POLL_US;
		} else if (g_get_monotonic_time() > sleep_at_us) {
			poll(&device, 1, -1);
		}
	}
	free(request.mem);
	return got == 0;
}

int main(int argc, char **argv)
{
	char *options[] = { argv[0], "-odefault_permissions" };
	struct fuse_args args = FUSE_ARGS_INIT(G_N_ELEMENTS(options), options);

	if (argc != 2) {
		fputs("Usage: floor DIR\n", stderr);
		return 2;
	}
	root = node_new(S_IFDIR | 0755, getuid(), getgid());
	root->st.st_nlink = 1;

	struct fuse_session *session = fuse_session_new(&args, &operations, sizeof(operations), NULL);
	fuse_opt_free_args(&args);
	if (!session)
		return 1;
	bool served = fuse_session_mount(session, argv[1]) == 0 && serve(session);
	fuse_session_unmount(session);
	fuse_session_destroy(session);
	return served ? 0 : 1;
}
