#include "sandbox/root/root.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/json.h"
#include "base/mount_table.h"
#include "sandbox/root/image.h"
#include "sandbox/root/scratch.h"

#define USER "agent"
#define ID G_STRINGIFY(AFS_SANDBOX_UID)

/* All that is shown of the host. Settings that may hold a password, as pip's, npm's, git's and Maven's do,
 * are not here. */
static const char *const toolchain[] = {
	"/usr",
	"/{bin,sbin,lib,lib32,lib64,libx32}",
	"/etc/{alternatives,ld.so.cache,os-release,debian_version,protocols,services,mime.types}",
	"/etc/{fonts,terminfo,java,java-*,python3*,perl,crypto-policies}",
	"/etc/maven/{m2.conf,logging}",
	"/etc/ssl/{certs,cert.pem,openssl.cnf}",
	"/etc/pki/{ca-trust,tls/certs,tls/cert.pem,tls/openssl.cnf}",
	"/etc/ca-certificates/extracted",
};

/* Where programs installed under /usr keep such settings. */
static const char *const hidden[] = { "/usr/etc", "/usr/local/etc" };

static const char *const mount_points[] = { "/cache", "/dev", "/etc", "/proc", "/sys", "/tmp", "/workspace" };

/* Whatever the umask is, the sandbox's user must get through. */
static int make_directory(const char *path)
{
	g_autofree char *parent = g_path_get_dirname(path);

	if (access(path, F_OK) == 0)
		return 0;
	return make_directory(parent) < 0 || mkdir(path, 0755) < 0 ? -1 : chmod(path, 0755);
}

static int write_file(const char *root, const char *name, struct afs_bytes content, struct afs_error *err)
{
	g_autofree char *path = g_strconcat(root, name, NULL);
	AFS_AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0 || fchmod(fd, 0644) < 0 || afs_pwrite_all(fd, content, 0) < 0)
		return afs_fail_errno(err, "write the sandbox's %s", name);
	return 0;
}

static int bind_read_only(const char *source, const char *target)
{
	struct mount_attr attributes = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
					 .propagation = MS_PRIVATE };

	if (make_directory(target) < 0 || mount(source, target, NULL, MS_BIND | MS_REC, NULL) < 0)
		return -1;
	if (mount_setattr(AT_FDCWD, target, AT_RECURSIVE, &attributes, sizeof(attributes)) == 0)
		return 0;
	if (errno != ENOSYS)
		return -1;
	/* Before Linux 5.12 only one mount at a time can be made read-only, so leave out those below. */
	if (umount2(target, MNT_DETACH) < 0 || mount(source, target, NULL, MS_BIND, NULL) < 0)
		return -1;
	return mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL);
}

/* A directory that is yet to be made counts too. */
static char *resolve(const char *path)
{
	g_autofree char *real = realpath(path, NULL);
	g_autofree char *parent = g_path_get_dirname(path);

	if (real || g_str_equal(parent, path))
		return g_strdup(real ?: path);

	g_autofree char *above = resolve(parent);
	g_autofree char *name = g_path_get_basename(path);

	return g_build_filename(above, name, NULL);
}

static bool would_show(const struct afs_root_config *config, const char *shown, const char *path)
{
	g_autofree char *outer = resolve(shown);
	g_autofree char *inner = resolve(path);

	for (size_t i = 0; !config->image && i < G_N_ELEMENTS(hidden); i++)
		if (afs_path_is_within(inner, hidden[i]))
			return false;
	return afs_path_is_within(inner, outer);
}

static int refuse_to_show_private(const struct afs_root_config *config, const char *shown,
				  struct afs_error *err)
{
	if (would_show(config, shown, config->state_dir))
		return afs_fail(err, EINVAL,
				"the sandbox would see the state directory %s, which lies in %s: "
				"choose another --state-dir or --image",
				config->state_dir, shown);
	for (guint i = 0; config->private_paths && i < config->private_paths->len; i++) {
		const char *path = config->private_paths->pdata[i];

		if (would_show(config, shown, path))
			return afs_fail(err, EINVAL,
					"the sandbox would see %s, which holds sessions or settings and lies "
					"in %s: move it, or choose another --image",
					path, shown);
	}
	return 0;
}

static int show_host_path(const struct afs_root_config *config, const char *root, const char *path,
			  struct afs_error *err)
{
	g_autofree char *target = g_strconcat(root, path, NULL);
	g_autofree char *parent = g_path_get_dirname(target);
	g_autofree char *link = g_file_read_link(path, NULL);
	g_autofree char *content = NULL;
	size_t size;

	if (make_directory(parent) < 0)
		return afs_fail_errno(err, "make a place for %s", path);
	if (link)
		return symlink(link, target) < 0 ? afs_fail_errno(err, "link %s", path) : 0;
	/* A copy is cheaper than a mount, which the runtime pays for again. */
	if (!g_file_test(path, G_FILE_TEST_IS_DIR))
		return g_file_get_contents(path, &content, &size, NULL)
			       ? write_file(root, path, afs_bytes_at(content, size), err)
			       : 0;
	if (refuse_to_show_private(config, path, err) < 0)
		return afs_error_result(err);
	return bind_read_only(path, target) < 0 ? afs_fail_errno(err, "show the host's %s", path) : 0;
}

static int show_toolchain(const struct afs_root_config *config, const char *root, struct afs_error *err)
{
	__attribute__((cleanup(globfree))) glob_t found = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(toolchain); i++)
		glob(toolchain[i], GLOB_BRACE | GLOB_NOSORT | (i ? GLOB_APPEND : 0), NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (show_host_path(config, root, found.gl_pathv[i], err) < 0)
			return afs_error_result(err);
	for (size_t i = 0; i < G_N_ELEMENTS(hidden); i++) {
		g_autofree char *target = g_strconcat(root, hidden[i], NULL);
		struct stat st;

		if (lstat(target, &st) == 0 && S_ISDIR(st.st_mode) &&
		    mount("hidden", target, "tmpfs", MS_RDONLY, "mode=755,size=4k") < 0)
			return afs_fail_errno(err, "hide the host's %s", hidden[i]);
	}
	return 0;
}

static int write_own_files(const struct afs_root_config *config, const char *root, struct afs_error *err)
{
	g_autofree char *hostname = g_strconcat(config->hostname, "\n", NULL);
	g_autofree char *hosts = g_strconcat("127.0.0.1 localhost ", hostname, "::1 localhost\n", NULL);
	const char *const files[][2] = {
		{ "/etc/hostname", hostname },
		{ "/etc/hosts", hosts },
		{ "/etc/resolv.conf", "" },
		{ "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n" },
		{ "/etc/passwd", "root:x:0:0::/:/bin/false\n" USER ":x:" ID ":" ID "::/cache:/bin/sh\n"
				 "nobody:x:65534:65534::/:/bin/false\n" },
		{ "/etc/group", "root:x:0:\n" USER ":x:" ID ":\nnogroup:x:65534:\n" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(mount_points); i++) {
		g_autofree char *path = g_strconcat(root, mount_points[i], NULL);

		/* runc gives a tmpfs the mode of what it covers. */
		if (make_directory(path) < 0 ||
		    (g_str_equal(mount_points[i], "/tmp") && chmod(path, 01777) < 0))
			return afs_fail_errno(err, "make the sandbox's %s", mount_points[i]);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (write_file(root, files[i][0], afs_bytes_of_text(files[i][1]), err) < 0)
			return afs_error_result(err);
	return 0;
}

static void add_image_environment(int image_fd, json_t *env)
{
	AFS_AUTO_FD int fd = openat(image_fd, AFS_IMAGE_ENV, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	g_autoptr(json_t) variables = fd < 0 ? NULL : json_loadfd(fd, 0, NULL);
	const char *name;
	json_t *value;

	json_object_foreach(variables, name, value) if (json_is_string(value))
		json_object_set(env, name, value);
}

/* Our files lie over the image's, so the image is never written to and its links are never followed. */
static int show_image(const struct afs_root_config *config, const char *root, json_t *env,
		      struct afs_error *err)
{
	g_autofree char *work = g_build_filename(config->dir, "overlay", NULL);
	AFS_AUTO_FD int image_fd = open(config->image, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AFS_AUTO_FD int root_fd = open(root, O_PATH | O_CLOEXEC);
	AFS_AUTO_FD int work_fd = make_directory(work) < 0 ? -1 : open(work, O_PATH | O_CLOEXEC);

	if (image_fd < 0 || root_fd < 0 || work_fd < 0)
		return afs_fail_errno(err, "open the image %s", config->image);
	if (refuse_to_show_private(config, config->image, err) < 0)
		return afs_error_result(err);

	/* By descriptor, since a comma or a colon in a path would be taken for syntax. */
	g_autofree char *options = g_strdup_printf(
		"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d", image_fd,
		root_fd, work_fd);

	if (mount("image", root, "overlay", MS_NOSUID | MS_NODEV, options) < 0)
		return afs_fail_errno(err, "mount the image %s with overlayfs%s", config->image,
				      config->rootless ? " (without root, that takes Linux 5.11)" : "");
	add_image_environment(image_fd, env);
	return 0;
}

int afs_root_create(const struct afs_root_config *config, json_t **ret, struct afs_error *err)
{
	g_autofree char *root = g_build_filename(config->dir, "rootfs", NULL);
	g_autofree char *cache = g_build_filename(config->dir, "cache", NULL);
	g_autoptr(json_t) env =
		json_pack("{s:s, s:s}", "LANG", "C.UTF-8", "PATH",
			  "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/go/bin:"
			  "/cache/.local/bin");
	struct afs_scratch scratch;

	if (write_own_files(config, root, err) < 0 ||
	    (config->image ? show_image(config, root, env, err) : show_toolchain(config, root, err)) < 0)
		return afs_error_result(err);
	if (make_directory(cache) < 0)
		return afs_fail_errno(err, "make %s", cache);
	if (afs_scratch_mount(config, cache, &scratch, err) < 0)
		return afs_wrap(err, "/cache");
	json_object_update_new(env, json_pack("{s:s, s:s}", "HOME", "/cache", "USER", USER));
	*ret = json_pack("{s:o, s:[{s:s, s:s, s:o, s:[s, s, s]}], s:O, s:{s:s, s:I}}", "root",
			 afs_json_text(root), "mounts", "destination", "/cache", "type", "bind", "source",
			 afs_json_text(cache), "options", "bind", "nosuid", "nodev", "env", env, "cache",
			 "backing", scratch.on_disk ? "disk" : "memory", "bytes", (json_int_t)scratch.bytes);
	return 0;
}
