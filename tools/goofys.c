#include "goofys.h"

#include "cli.h"

/* An option with neither ours nor instead tunes goofys alone, and is ignored. */
static const struct option_row {
	const char *name;
	bool has_value;
	const char *ours; /* any value follows it */
	const char *instead;
} rows[] = {
	{ "dir-mode", true, .ours = "--dir-mode=" },
	{ "file-mode", true, .ours = "--file-mode=" },
	{ "uid", true, .ours = "--uid=" },
	{ "gid", true, .ours = "--gid=" },
	{ "endpoint", true, .ours = "--endpoint=" },
	{ "region", true, .ours = "--region=" },
	{ "profile", true, .ours = "--profile=" },
	{ "stat-cache-ttl", true, .ours = "--stat-cache-ttl=" },
	{ "type-cache-ttl", true, .ours = "--type-cache-ttl=" },
	{ "subdomain", false, .ours = "--addressing=virtual" },
	{ "sse", false, .ours = "--sse=s3" },
	{ "sse-kms", true, .ours = "--sse-kms-key=" },
	{ "cheap", .has_value = false },
	{ "no-implicit-dir", .has_value = false },
	{ "use-content-type", .has_value = false },
	{ "http-timeout", .has_value = true },
	{ "debug_fuse", .has_value = false },
	{ "debug_s3", .has_value = false },
	{ "cache", true, .instead = "a cache is built in; see --cache-dir and --cache-size" },
	{ "acl", true, .instead = "grant access with a bucket policy" },
	{ "storage-class", true, .instead = "move objects with a transition rule on the prefix" },
	{ "sse-c", true, .instead = "use --sse or --sse-kms" },
	{ "requester-pays", false, .instead = "copy the objects to a bucket of your own" },
};

struct translation {
	GPtrArray *words;
	bool from_mount_8, wants_kms;
};

static void add(struct translation *translation, const char *word, const char *value)
{
	g_ptr_array_add(translation->words, g_strconcat(word, value, NULL));
}

/* Go takes a long option after one dash or two. */
static const struct option_row *find_row(const char *word)
{
	const char *name = word + strspn(word, "-");
	g_autofree char *plain = g_strndup(name, strcspn(name, "="));

	for (size_t i = 0; name > word && i < G_N_ELEMENTS(rows); i++)
		if (g_str_equal(rows[i].name, plain))
			return &rows[i];
	return NULL;
}

static int add_option(struct translation *translation, const struct option_row *row, const char *value,
		      struct afs_error *err)
{
	bool is_kms = g_str_equal(row->name, "sse-kms");

	if (row->has_value != (value != NULL))
		return afs_fail(err, EINVAL, "--%s %s", row->name,
				value ? "takes no value" : "needs a value");
	if (g_str_equal(row->name, "storage-class") && g_strcmp0(value, "STANDARD") == 0)
		return 0;
	if (row->instead)
		return afs_fail(err, EINVAL, "goofys's --%s is not supported: %s", row->name, row->instead);
	translation->wants_kms |= is_kms;
	if (!row->ours)
		report_warning("goofys's --%s is ignored", row->name);
	else if (value && *value && g_str_equal(row->name, "endpoint") && !strstr(value, "://"))
		add(translation, "--endpoint=https://", value);
	else if (!is_kms || g_strcmp0(value, "") != 0)
		add(translation, row->ours, value);
	return 0;
}

static const char *value_in(const char *word)
{
	const char *equals = strchr(word, '=');

	return equals ? equals + 1 : NULL;
}

/* In fstab goofys's own options stand among mount's, with their dashes. */
static int add_list(struct translation *translation, const char *list, struct afs_error *err)
{
	g_auto(GStrv) items = g_strsplit(list, ",", -1);

	for (char **item = items; *item; item++) {
		const struct option_row *row = find_row(*item);

		if (row && add_option(translation, row, value_in(*item), err) < 0)
			return afs_error_result(err);
		if (!row && !g_str_equal(*item, "goofys"))
			add(translation, "--options=", *item);
	}
	return 0;
}

/* Returns how many words it took. */
static int add_next(struct translation *translation, char *const *words, struct afs_error *err)
{
	const struct option_row *row = find_row(*words);

	if (row && row->has_value && !value_in(*words))
		return add_option(translation, row, words[1], err) ?: 2;
	if (row)
		return add_option(translation, row, value_in(*words), err) ?: 1;
	if (g_str_equal(*words, "-o") && words[1])
		return add_list(translation, words[1], err) ?: 2;
	if (g_str_has_prefix(*words, "-o="))
		return add_list(translation, value_in(*words), err) ?: 1;
	/* To mount(8) it means "fake". */
	if (g_str_equal(*words, "-f") && !translation->from_mount_8)
		add(translation, "--foreground", NULL);
	else
		add(translation, *words, NULL);
	return 1;
}

static bool lists_goofys(char *const *argv)
{
	for (; argv[0] && argv[1]; argv++) {
		g_auto(GStrv) items = g_strsplit(argv[1], ",", -1);

		if (g_str_equal(argv[0], "-o") && g_strv_contains((const char *const *)items, "goofys"))
			return true;
	}
	return false;
}

int goofys_translate(char *const *argv, char ***ret, struct afs_error *err)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
	struct translation translation = { .words = words, .from_mount_8 = lists_goofys(argv) };

	if (!translation.from_mount_8 && !g_strv_contains((const char *const *)argv, "--goofys")) {
		*ret = g_strdupv((char **)argv);
		return 0;
	}
	add(&translation, *argv++, NULL);
	add(&translation, "--goofys", NULL);
	/* Unlike ours, a goofys mount by root belongs to root. */
	g_ptr_array_add(words, g_strdup_printf("--options=uid=%u,gid=%u", geteuid(), getegid()));
	for (int taken = 0; *argv; argv += taken) {
		taken = add_next(&translation, argv, err);
		if (taken < 0)
			return taken;
	}
	if (translation.wants_kms)
		add(&translation, "--sse=kms", NULL);
	g_ptr_array_add(words, NULL);
	*ret = (char **)g_ptr_array_steal(words, NULL);
	return 0;
}

char *goofys_source_to_url(const char *source)
{
	if (strstr(source, "://"))
		return g_strdup(source);

	g_auto(GStrv) parts = g_strsplit(source, ":", 2);

	return g_strconcat("s3://", parts[0], "/", parts[0] ? parts[1] : NULL, NULL);
}
