#include "sandbox/root/image.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/json.h"
#include "sandbox/root/image_layer.h"

#define DOCUMENT_BYTES_MAX (4 * AFS_MIB)
#define INDEX_DEPTH_MAX 3
#define INDEX_WIDTH_MAX 64

/* NULL if it is missing or not JSON. */
static json_t *load(int dir_fd, const char *path)
{
	AFS_AUTO_FD int fd = path ? afs_open_in_root(dir_fd, path, O_RDONLY) : -1;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || (uint64_t)st.st_size > DOCUMENT_BYTES_MAX)
		return NULL;

	size_t size = (size_t)st.st_size;
	g_autofree char *text = g_malloc(size);

	return afs_pread_all(fd, text, size, 0) < 0 ? NULL : json_loadb(text, size, 0, NULL);
}

static const char *text_of(const json_t *object, const char *key)
{
	const char *text = afs_json_string(object, key);

	return text ? text : "";
}

/* Docker names a blob by its path, and OCI by a descriptor. */
static char *blob_path(const json_t *reference)
{
	if (json_is_string(reference))
		return g_strdup(json_string_value(reference));
	return g_strdelimit(g_strconcat("blobs/", text_of(reference, "digest"), NULL), ":", '/');
}

static json_t *load_blob(int dir_fd, const json_t *reference)
{
	g_autofree char *path = blob_path(reference);

	return load(dir_fd, path);
}

static bool runs_here(const json_t *platform)
{
	const char *wanted = text_of(platform, "architecture");
	struct utsname host;

	uname(&host);
	return !*wanted || g_str_equal(wanted, g_str_equal(host.machine, "x86_64")    ? "amd64"
					       : g_str_equal(host.machine, "aarch64") ? "arm64"
										      : host.machine);
}

static void find_manifests(int dir_fd, json_t *document, int depth, json_t *found)
{
	json_t *descriptor;
	size_t index;

	if (json_object_get(document, "layers"))
		json_array_append(found, document);
	json_array_foreach(json_object_get(document, "manifests"), index, descriptor)
	{
		if (depth == INDEX_DEPTH_MAX || index == INDEX_WIDTH_MAX || json_array_size(found) > 1)
			break;
		if (!runs_here(json_object_get(descriptor, "platform")))
			continue;

		g_autoptr(json_t) child = load_blob(dir_fd, descriptor);

		find_manifests(dir_fd, child, depth + 1, found);
	}
}

/* The images in an unpacked archive, each with "config" and "layers". NULL if it is a plain root. */
static json_t *list_images(int dir_fd)
{
	g_autoptr(json_t) docker = load(dir_fd, "manifest.json");
	g_autoptr(json_t) layout = load(dir_fd, "oci-layout");
	g_autoptr(json_t) oci = load(dir_fd, "index.json");
	g_autoptr(json_t) found = json_array();
	json_t *image;
	size_t index;

	json_array_foreach(docker, index, image) json_array_append_new(
		found, json_pack("{s:O, s:O}", "config", json_object_get(image, "Config"), "layers",
				 json_object_get(image, "Layers")));
	if (json_array_size(found))
		return g_steal_pointer(&found);
	find_manifests(dir_fd, oci, 0, found);
	return layout ? g_steal_pointer(&found) : NULL;
}

static int save_environment(const json_t *config, int root_fd, struct afs_error *err)
{
	g_autoptr(json_t) env = json_object();
	json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(json_object_get(config, "config"), "Env"), index, entry)
	{
		const char *text = json_string_value(entry), *equals = text ? strchr(text, '=') : NULL;

		if (equals && equals > text)
			json_object_setn_new(env, text, (size_t)(equals - text), json_string(equals + 1));
	}
	unlinkat(root_fd, AFS_IMAGE_ENV, 0);

	AFS_AUTO_FD int fd = openat(root_fd, AFS_IMAGE_ENV, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 || json_dumpfd(env, fd, 0) < 0 ? afs_fail_errno(err, "save its environment") : 0;
}

static int apply_layers(int dir_fd, const json_t *images, int root_fd, struct afs_error *err)
{
	const json_t *image = json_array_get(images, 0), *layer;
	g_autoptr(json_t) config = load_blob(dir_fd, json_object_get(image, "config"));
	size_t index;

	if (json_array_size(images) != 1)
		return afs_fail(err, EINVAL, "it holds %s for this machine: save exactly one",
				image ? "several images" : "no image");
	if (!config)
		return afs_fail(err, EINVAL, "its configuration is missing or damaged: save it again");
	if (!runs_here(config))
		return afs_fail(err, EINVAL, "it is built for %s, which this machine is not",
				text_of(config, "architecture"));
	json_array_foreach(json_object_get(image, "layers"), index, layer)
	{
		g_autofree char *path = blob_path(layer);
		AFS_AUTO_FD int fd = afs_open_in_root(dir_fd, path, O_RDONLY);

		if (fd < 0)
			return afs_fail_errno(err, "open layer %s", path);
		if (afs_layer_unpack(fd, root_fd, true, err) < 0)
			return afs_wrap(err, "layer %zu", index + 1);
	}
	return save_environment(config, root_fd, err);
}

static int open_new_directory(const char *path)
{
	return g_mkdir_with_parents(path, 0755) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int unpack(int archive_fd, const char *draft, const char *target, struct afs_error *err)
{
	g_autofree char *outer = g_build_filename(draft, "archive", NULL);
	g_autofree char *root = g_build_filename(draft, "root", NULL);
	AFS_AUTO_FD int outer_fd = open_new_directory(outer);
	AFS_AUTO_FD int root_fd = open_new_directory(root);

	if (outer_fd < 0 || root_fd < 0)
		return afs_fail_errno(err, "create %s", draft);
	if (afs_layer_unpack(archive_fd, outer_fd, false, err) < 0)
		return afs_error_result(err);

	g_autoptr(json_t) images = list_images(outer_fd);

	if (images && apply_layers(outer_fd, images, root_fd, err) < 0)
		return afs_error_result(err);
	/* Or a power cut could leave empty files under a name that is trusted from then on. */
	if (syncfs(root_fd) < 0 || rename(images ? root : outer, target) < 0)
		return afs_fail_errno(err, "create %s", target);
	return 0;
}

/* Of many sandboxes that start at once, one unpacks and the rest wait. */
static int unpack_once(int archive_fd, const char *images, const char *target, struct afs_error *err)
{
	g_autofree char *draft = g_build_filename(images, "unpacking", NULL);
	AFS_AUTO_FD int lock =
		g_mkdir_with_parents(images, 0700) < 0 ? -1 : open(images, O_RDONLY | O_CLOEXEC);

	if (lock < 0 || flock(lock, LOCK_EX) < 0 || afs_remove_tree(draft) < 0)
		return afs_fail_errno(err, "prepare %s", images);

	int rc = access(target, F_OK) == 0 ? 0 : unpack(archive_fd, draft, target, err);

	afs_remove_tree(draft);
	return rc;
}

int afs_image_resolve(const char *state_dir, const char *source, char **ret_dir, struct afs_error *err)
{
	AFS_AUTO_FD int fd = open(source, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (fd < 0 && errno == ENOENT)
		return afs_fail(err, ENOENT,
				"there is no image at %s: give a directory or an archive, as from docker "
				"save -o FILE",
				source);
	if (fd < 0 || fstat(fd, &st) < 0)
		return afs_fail_errno(err, "open the image %s", source);
	if (S_ISDIR(st.st_mode)) {
		if (faccessat(fd, "oci-layout", F_OK, 0) == 0)
			return afs_fail(err, EINVAL,
					"%s is an OCI layout, not a root: give a tar archive of it", source);
		*ret_dir = g_canonicalize_filename(source, NULL);
		return 0;
	}
	if (!S_ISREG(st.st_mode))
		return afs_fail(err, EINVAL, "the image %s is neither a directory nor a file", source);

	/* Reading it to hash it would cost seconds at each start. No change to a file spares its ctime. */
	g_autofree char *images = g_build_filename(state_dir, "images", NULL);
	g_autofree char *target =
		g_strdup_printf("%s/%jx-%jx-%jx-%jx.%lx", images, (uintmax_t)st.st_dev, (uintmax_t)st.st_ino,
				(uintmax_t)st.st_size, (uintmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);

	if (access(target, F_OK) < 0 && unpack_once(fd, images, target, err) < 0)
		return afs_wrap(err, "image %s", source);
	*ret_dir = g_steal_pointer(&target);
	return 0;
}
