#include "sandbox/root/image_layer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define BYTES_MAX (64 * AFS_GIB)
#define ENTRIES_MAX 4000000

AFS_DEFINE_AUTO(archive, archive_read_free)

struct layer {
	struct archive *archive;
	int root_fd;
	bool whiteouts;
	GHashTable *made; /* this layer's paths and their parents, which its own whiteouts spare */
	uint64_t bytes, entries;
};

int afs_open_in_root(int root_fd, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	long fd;

	/* A rename anywhere on the host makes the kernel ask for another try. */
	while ((fd = syscall(SYS_openat2, root_fd, path, &how, sizeof(how))) < 0 && errno == EAGAIN)
		;
	return (int)fd;
}

static int make_directory(int dir_fd, const char *name)
{
	return mkdirat(dir_fd, name, 0755) < 0 ? -1 : fchmodat(dir_fd, name, 0755, 0);
}

/* Makes it if the archive has not. */
static int open_directory(int root_fd, const char *path)
{
	int fd = afs_open_in_root(root_fd, path, O_PATH | O_DIRECTORY);

	if (fd >= 0 || errno != ENOENT || g_str_equal(path, "/"))
		return fd;

	g_autofree char *parent = g_path_get_dirname(path);
	AFS_AUTO_FD int parent_fd = open_directory(root_fd, parent);

	if (parent_fd < 0 || make_directory(parent_fd, strrchr(path, '/') + 1) < 0)
		return -1;
	return afs_open_in_root(root_fd, path, O_PATH | O_DIRECTORY);
}

static char *path_through(int dir_fd, const char *name)
{
	return g_strdup_printf("/proc/self/fd/%d/%s", dir_fd, name);
}

static int remove_entry(int dir_fd, const char *name)
{
	g_autofree char *path = path_through(dir_fd, name);

	return afs_remove_tree(path);
}

static int remove_inherited(const struct layer *layer, int dir_fd, const char *dir, const char *name);

static int remove_inherited_children(const struct layer *layer, int dir_fd, const char *dir)
{
	g_autofree char *path = path_through(dir_fd, ".");
	g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);

	for (const char *name; listing && (name = g_dir_read_name(listing));)
		if (remove_inherited(layer, dir_fd, dir, name) < 0)
			return -1;
	return listing ? 0 : -1;
}

static int remove_inherited(const struct layer *layer, int dir_fd, const char *dir, const char *name)
{
	g_autofree char *path = g_build_filename(dir, name, NULL);

	if (!g_hash_table_contains(layer->made, path))
		return remove_entry(dir_fd, name);

	AFS_AUTO_FD int fd = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? 0 : remove_inherited_children(layer, fd, path);
}

static int apply_whiteout(const struct layer *layer, int dir_fd, const char *dir, const char *name,
			  struct afs_error *err)
{
	const char *victim = name + strlen(WHITEOUT);

	if (!*victim || g_str_equal(victim, ".") || g_str_equal(victim, ".."))
		return afs_fail(err, EINVAL, "it deletes no file");
	if ((g_str_equal(name, OPAQUE) ? remove_inherited_children(layer, dir_fd, dir)
				       : remove_inherited(layer, dir_fd, dir, victim)) < 0)
		return afs_fail_errno(err, "delete");
	return 0;
}

static int fail_to_read(struct archive *archive, struct afs_error *err)
{
	const char *why = archive_error_string(archive);

	return afs_fail(err, EINVAL, "not a whole tar archive: %s", why ? why : "it is damaged");
}

static int write_file(struct layer *layer, struct archive_entry *entry, int dir_fd, const char *name,
		      struct afs_error *err)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
					  { .tv_sec = archive_entry_mtime(entry) } };
	uint64_t size = (uint64_t)archive_entry_size(entry);

	if (size > BYTES_MAX - layer->bytes)
		return afs_fail(err, EFBIG,
				"it unpacks to over 64 GiB: unpack it yourself and give the directory");
	layer->bytes += size;

	AFS_AUTO_FD int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0 && archive_read_data_into_fd(layer->archive, fd) < ARCHIVE_WARN)
		return fail_to_read(layer->archive, err);
	if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
	    fchmod(fd, archive_entry_perm(entry) & 0111 ? 0755 : 0644) < 0 || futimens(fd, times) < 0)
		return afs_fail_errno(err, "write");
	return 0;
}

static int link_file(const struct layer *layer, const char *target, int dir_fd, const char *name)
{
	g_autofree char *path = g_canonicalize_filename(target, "/");
	g_autofree char *parent = g_path_get_dirname(path);
	AFS_AUTO_FD int parent_fd = afs_open_in_root(layer->root_fd, parent, O_PATH | O_DIRECTORY);

	return parent_fd < 0 ? -1 : linkat(parent_fd, strrchr(path, '/') + 1, dir_fd, name, 0);
}

static void note_made(struct layer *layer, const char *path)
{
	g_autofree char *rest = g_strdup(path);

	while (*rest && g_hash_table_add(layer->made, g_strdup(rest)))
		*strrchr(rest, '/') = '\0';
}

static int unpack_entry(struct layer *layer, struct archive_entry *entry, const char *path,
			struct afs_error *err)
{
	const char *name = strrchr(path, '/') + 1, *hardlink = archive_entry_hardlink(entry);
	const char *symlink = archive_entry_symlink(entry);
	mode_t type = archive_entry_filetype(entry);
	struct stat st;

	if (!*name)
		return 0;

	g_autofree char *dir = g_path_get_dirname(path);
	AFS_AUTO_FD int dir_fd = open_directory(layer->root_fd, dir);

	if (dir_fd < 0)
		return afs_fail_errno(err, "open its directory");
	if (layer->whiteouts && g_str_has_prefix(name, WHITEOUT))
		return apply_whiteout(layer, dir_fd, dir, name, err);
	note_made(layer, path);
	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0) {
		if (S_ISDIR(st.st_mode) && type == AE_IFDIR)
			return 0;
		if (remove_entry(dir_fd, name) < 0)
			return afs_fail_errno(err, "replace");
	}
	if (!hardlink && type == AE_IFREG)
		return write_file(layer, entry, dir_fd, name, err);

	int rc = hardlink           ? link_file(layer, hardlink, dir_fd, name)
		 : symlink          ? symlinkat(symlink, dir_fd, name)
		 : type == AE_IFDIR ? make_directory(dir_fd, name)
				    : 0;

	return rc < 0 ? afs_fail_errno(err, "create") : 0;
}

int afs_layer_unpack(int archive_fd, int root_fd, bool whiteouts, struct afs_error *err)
{
	AFS_AUTO(archive) *archive = archive_read_new();
	g_autoptr(GHashTable) made = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct layer layer = { .archive = archive, .root_fd = root_fd, .whiteouts = whiteouts, .made = made };
	struct archive_entry *entry;
	int status;

	archive_read_support_format_tar(archive);
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_bzip2(archive);
	if (archive_read_open_fd(archive, archive_fd, 256 * AFS_KIB) != ARCHIVE_OK)
		return fail_to_read(archive, err);
	/* A warning is about a name's encoding, and names are bytes here. */
	while ((status = archive_read_next_header(archive, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN) {
		const char *given = archive_entry_pathname(entry);

		if (!given || strlen(given) >= PATH_MAX)
			return afs_fail(err, EINVAL, "an entry's name is missing or too long");
		if (++layer.entries > ENTRIES_MAX)
			return afs_fail(err, EFBIG, "it has over %d entries", ENTRIES_MAX);

		g_autofree char *path = g_canonicalize_filename(given + strspn(given, "/"), "/");

		if (unpack_entry(&layer, entry, path, err) < 0)
			return afs_wrap(err, "%s", path);
	}
	return status == ARCHIVE_EOF ? 0 : fail_to_read(archive, err);
}
