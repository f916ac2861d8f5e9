#include "sandbox/share.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/mount_table.h"

#define SCHEME "s3://"
#define FORM SCHEME "BUCKET/PREFIX:/PATH[:rw]"
#define SHARES_MAX 16

static const char *const reserved[] = { AFS_STAGE_INIT, AFS_SANDBOX_WORKSPACES,
					"/bin",         "/cache",
					"/dev",         "/etc",
					"/lib",         "/lib32",
					"/lib64",       "/libx32",
					"/proc",        "/sbin",
					"/sys",         "/tmp",
					"/usr" };

static void share_free(void *arg)
{
	struct afs_share *share = arg;

	afs_child_mount_clear(&share->mount);
	g_free(share->url);
	g_free(share->path);
	g_free(share->mount_point);
	g_free(share);
}

/* A prefix may hold colons, and so a path may not. The text is not quoted, since people put keys in URLs. */
static int parse_share(const char *text, struct afs_share *share, struct afs_error *err)
{
	const char *colon = g_str_has_prefix(text, SCHEME) ? g_strrstr(text + strlen(SCHEME), ":/") : NULL;

	if (!colon || strchr(":/", text[strlen(SCHEME)]))
		return afs_fail(err, EINVAL, "needs the form " FORM);

	g_auto(GStrv) rest = g_strsplit(colon + strspn(colon + 1, "/") + 1, ":", 2);
	const char *access = rest[0] ? rest[1] : NULL;

	share->url = g_strndup(text, (size_t)(colon - text));
	share->path = g_canonicalize_filename(rest[0] ?: ".", "/");
	share->writable = access && g_ascii_strcasecmp(access, "rw") == 0;
	if (access && !share->writable && g_ascii_strcasecmp(access, "ro") != 0)
		return afs_fail(err, EINVAL, "only :ro or :rw may follow %s", share->path);
	return 0;
}

static bool overlap(const char *one, const char *other)
{
	return afs_path_is_within(one, other) || afs_path_is_within(other, one);
}

static int check_path(const GPtrArray *shares, guint index, struct afs_error *err)
{
	const char *path = ((const struct afs_share *)shares->pdata[index])->path;

	if (g_str_equal(path, "/"))
		return afs_fail(err, EINVAL, "/ is the sandbox's own: choose a path such as /data");
	for (size_t i = 0; i < G_N_ELEMENTS(reserved); i++)
		if (overlap(path, reserved[i]))
			return afs_fail(err, EINVAL, "%s is the sandbox's own: choose a path such as /data",
					reserved[i]);
	for (guint i = 0; i < index; i++) {
		const struct afs_share *other = shares->pdata[i];

		if (overlap(path, other->path))
			return afs_fail(err, EINVAL, "%s overlaps %s: give each share a path of its own",
					path, other->path);
	}
	return 0;
}

int afs_shares_parse(const GPtrArray *texts, GPtrArray **ret, struct afs_error *err)
{
	g_autoptr(GPtrArray) shares = g_ptr_array_new_with_free_func(share_free);

	if (texts->len > SHARES_MAX)
		return afs_fail(err, EINVAL, "a sandbox has at most %d shares: share a prefix above several",
				SHARES_MAX);
	for (guint i = 0; i < texts->len; i++) {
		struct afs_share *share = g_new(struct afs_share, 1);

		*share = (struct afs_share){ .mount.announce_fd = -1 };
		g_ptr_array_add(shares, share);
		if (parse_share(texts->pdata[i], share, err) < 0 || check_path(shares, i, err) < 0)
			return afs_wrap(err, "--share");
	}
	*ret = g_steal_pointer(&shares);
	return 0;
}

/* gVisor keeps flock to itself, and keeps files open after they are closed, so unsaved and locked. */
int afs_shares_check_runtime(const GPtrArray *shares, const struct afs_spec *spec, struct afs_error *err)
{
	for (guint i = 0; afs_spec_is_gvisor(spec) && i < shares->len; i++)
		if (((const struct afs_share *)shares->pdata[i])->writable)
			return afs_fail(
				err, EINVAL,
				"--share: gVisor passes on neither flock nor close, so writes could be lost: "
				"leave out :rw and write to output/, or use --runtime runc");
	return 0;
}

json_t *afs_shares_describe(const GPtrArray *shares, bool with_pids)
{
	json_t *list = json_array();

	for (guint i = 0; i < shares->len; i++) {
		const struct afs_share *share = shares->pdata[i];

		json_array_append_new(list, json_pack("{s:s, s:s, s:b, s:o*}", "url", share->url, "path",
						      share->path, "writable", share->writable, "pid",
						      with_pids ? json_integer(share->mount.pid) : NULL));
	}
	return list;
}

int afs_share_make_place(const struct afs_share *share, const char *root, struct afs_error *err)
{
	g_auto(GStrv) names = g_strsplit(share->path + 1, "/", -1);
	AFS_AUTO_FD int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (char **name = names; fd >= 0 && *name; name++) {
		AFS_AUTO_FD int parent_fd = g_steal_fd(&fd);

		if (mkdirat(parent_fd, *name, 0755) == 0 || errno == EEXIST)
			fd = openat(parent_fd, *name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	}
	if (fd < 0 && errno == ENOTDIR)
		return afs_fail(
			err, EINVAL,
			"--share: the image has a link or a file on the way to %s: choose another path",
			share->path);
	return fd < 0 ? afs_fail_errno(err, "--share: make %s", share->path) : 0;
}

int afs_share_start(struct afs_share *share, const struct afs_spec *spec, const struct afs_stage *stage,
		    struct afs_error *err)
{
	/* What it has yet to upload is on the host's disk. */
	g_autofree char *options = share->writable
					   ? g_strdup_printf("--staging-size=%" PRIu64, spec->quota_bytes)
					   : g_strdup("--ro");
	g_autoptr(GPtrArray) words = g_ptr_array_new();

	share->mount_point = g_build_filename(stage->dir, "shares", share->path, NULL);
	if (g_mkdir_with_parents(share->mount_point, 0755) < 0)
		return afs_fail_errno(err, "make %s", share->mount_point);
	g_ptr_array_add(words, options);
	g_ptr_array_add(words, share->url);
	g_ptr_array_add(words, share->mount_point);
	return afs_child_mount_start(&share->mount, spec, stage, NULL, words, err);
}

int afs_share_await(struct afs_share *share, struct afs_error *err)
{
	if (afs_child_mount_await(&share->mount, err) < 0)
		return afs_wrap(err, "--share at %s", share->path);
	if (share->writable && json_is_true(json_object_get(share->mount.description, "read_only")))
		return afs_fail(
			err, EROFS,
			"--share at %s: %s can only be mounted read-only, and the sandbox's log says why: "
			"leave out :rw",
			share->path, share->url);
	return 0;
}
