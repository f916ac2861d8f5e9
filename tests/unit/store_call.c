/* Makes one call on a store, for tests/e2e/test_store_s3.py. Prints the result, or the errno's name and the
 * message. SIGTERM aborts the store.
 *
 * Usage: store_call URL PATIENCE_MS get|range|head|put|puts|list|remove|now KEY...
 *        store_call URL PATIENCE_MS create|versions KEY | replace KEY ETAG | upload KEY FILE | class KEY
 * CLASS The variable PROVIDER is that setting. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "store/store.h"

static struct afs_store *store;

static void on_sigterm(G_GNUC_UNUSED int number)
{
	store->aborted = true;
}

static int print_key(G_GNUC_UNUSED void *arg, const char *key,
		     G_GNUC_UNUSED const struct afs_object_info *info, G_GNUC_UNUSED struct afs_error *err)
{
	puts(key);
	return 0;
}

static int print_version(void *arg, const struct afs_version *version, struct afs_error *err)
{
	return print_key(arg, version->key, NULL, err);
}

static int put_packs(const char *const *keys, size_t count, struct afs_error *err)
{
	g_autofree void *pack = g_malloc0(8 * AFS_MIB);
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < count; i++)
		rc = afs_store_put(store, keys[i], afs_bytes_at(pack, 8 * AFS_MIB), &(struct afs_put){ 0 },
				   NULL, err);
	return rc;
}

static ssize_t read_fd(void *fd, void *buffer, size_t size, struct afs_error *err)
{
	ssize_t got = TEMP_FAILURE_RETRY(read(*(int *)fd, buffer, size));

	return got < 0 ? afs_fail_errno(err, "read what is to be uploaded") : got;
}

static int upload(const char *key, const char *path, struct afs_error *err)
{
	AFS_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct afs_source source = { read_fd, &fd, (uint64_t)MAX(lseek(fd, 0, SEEK_END), 0), 0 };

	lseek(fd, 0, SEEK_SET);
	return afs_store_upload(store, key, &source,
				&(struct afs_put){ .create_only = true, .content_type = "text/plain" }, NULL,
				err);
}

static int print_object(const char *key, const struct afs_get *get, struct afs_error *err)
{
	g_autoptr(GBytes) bytes = NULL;
	int rc = afs_store_get(store, key, get, &bytes, NULL, err);

	if (rc == 0 && g_bytes_get_size(bytes))
		fwrite(g_bytes_get_data(bytes, NULL), 1, g_bytes_get_size(bytes), stdout);
	return rc;
}

static int call(const char *verb, const char *const *keys, size_t count, struct afs_error *err)
{
	struct afs_object_info info;

	if (g_str_equal(verb, "get"))
		return print_object(keys[0], &(struct afs_get){ 0 }, err);
	if (g_str_equal(verb, "range"))
		return print_object(keys[0], &(struct afs_get){ .offset = 2, .length = 3 }, err);
	if (g_str_equal(verb, "put"))
		return put_packs(keys, 1, err);
	if (g_str_equal(verb, "puts"))
		return put_packs(keys, count, err);
	if (g_str_equal(verb, "create"))
		return afs_store_put(store, keys[0], afs_bytes_of_text("x"),
				     &(struct afs_put){ .create_only = true }, NULL, err);
	if (g_str_equal(verb, "replace"))
		return afs_store_put(store, keys[0], afs_bytes_of_text("x"),
				     &(struct afs_put){ .if_match = keys[1] }, NULL, err);
	if (g_str_equal(verb, "upload"))
		return upload(keys[0], keys[1], err);
	if (g_str_equal(verb, "class"))
		return afs_store_set_class(store, keys[0], keys[1], err);
	if (g_str_equal(verb, "versions"))
		return afs_store_list_versions(store, keys[0], print_version, NULL, err);
	if (g_str_equal(verb, "list"))
		return afs_store_list(store, &(struct afs_list){ .prefix = keys[0], .visit = print_key },
				      err);
	if (g_str_equal(verb, "remove"))
		return afs_store_remove(store, keys, count, err);

	int rc = afs_store_head(store, keys[0], &info, err);
	if (g_str_equal(verb, "now"))
		printf("%" PRId64, afs_store_now_ms(store));
	return rc;
}

int main(int argc, char **argv)
{
	struct afs_error err;

	if (argc < 5)
		return 2;

	int rc = afs_store_open(&(struct afs_store_config){ .url = argv[1], .provider = getenv("PROVIDER") },
				&store, &err);
	if (rc == 0) {
		signal(SIGTERM, on_sigterm);
		store->patience_ms = g_ascii_strtoll(argv[2], NULL, 10);
		rc = call(argv[3], (const char *const *)argv + 4, argc - 4, &err);
	}
	if (rc < 0)
		printf("%s: %s", strerrorname_np(-rc), err.msg);
	afs_store_free(store);
	return 0;
}
