#include "transfer/ignore.h"

#include "transfer/libgit.h"

#include <git2/sys/repository.h>

/* libgit2 says only yes or no, but a file that is silent on a path leaves it to the files above. So each
 * file is loaded twice, after a rule that ignores everything and after one that ignores nothing. Where the
 * two disagree, none of its own rules matched. */
struct rules {
	git_repository *after_all, *after_none;
};

struct afs_ignore {
	GHashTable *by_dir;
};

static void rules_free(void *arg)
{
	struct rules *rules = arg;

	git_repository_free(rules->after_all);
	git_repository_free(rules->after_none);
	g_free(rules);
}

struct afs_ignore *afs_ignore_new(void)
{
	struct afs_ignore *ignore = g_new(struct afs_ignore, 1);

	ignore->by_dir = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, rules_free);
	return ignore;
}

void afs_ignore_free(struct afs_ignore *ignore)
{
	if (!ignore)
		return;
	g_hash_table_unref(ignore->by_dir);
	g_free(ignore);
}

/* The repository is only in memory. */
static int add_lines(git_repository **repository, const char *first_rule, const char *lines)
{
	if (!*repository &&
	    (git_repository_new(repository) < 0 || git_ignore_add_rule(*repository, first_rule) < 0))
		return -1;
	return git_ignore_add_rule(*repository, lines);
}

/* As in git, a NUL ends its line's pattern and not the file. */
static char *lines_of(struct afs_bytes text)
{
	GString *lines = g_string_sized_new(text.size + 1);
	bool cut = false;

	for (size_t i = 0; i < text.size; i++) {
		cut = text.data[i] != '\n' && (cut || !text.data[i]);
		if (!cut)
			g_string_append_c(lines, (char)text.data[i]);
	}
	g_string_erase(lines, 0, (gssize)afs_bom_size(afs_bytes_at(lines->str, lines->len)));
	return g_string_free(g_string_append_c(lines, '\n'), FALSE);
}

int afs_ignore_add(struct afs_ignore *ignore, const char *dir, struct afs_bytes text, struct afs_error *err)
{
	if (text.size > AFS_IGNORE_FILE_MAX)
		return afs_fail(err, EFBIG, "the ignore file in %s/ is larger than 1 MiB", *dir ? dir : ".");

	struct rules *rules = g_hash_table_lookup(ignore->by_dir, dir);
	g_autofree char *lines = lines_of(text);

	if (!rules) {
		rules = g_new0(struct rules, 1);
		g_hash_table_insert(ignore->by_dir, g_strdup(dir), rules);
	}
	afs_libgit_start();
	if (add_lines(&rules->after_all, "*\n", lines) < 0 ||
	    add_lines(&rules->after_none, "!*\n", lines) < 0) {
		g_hash_table_remove(ignore->by_dir, dir);
		return afs_fail_libgit(err);
	}
	return 0;
}

int afs_ignore_matches(struct afs_ignore *ignore, const char *path, bool is_dir, struct afs_error *err)
{
	g_autofree char *dir = g_strdup(path);
	g_autofree char *asked = g_strconcat(path, is_dir ? "/" : "", NULL);

	while (*dir) {
		char *slash = strrchr(dir, '/');
		const char *below = slash ? asked + (slash - dir) + 1 : asked;
		int after_all = 0, after_none = 0;

		*(slash ?: dir) = '\0';

		const struct rules *rules = g_hash_table_lookup(ignore->by_dir, dir);

		if (!rules)
			continue;
		if (git_ignore_path_is_ignored(&after_all, rules->after_all, below) < 0 ||
		    git_ignore_path_is_ignored(&after_none, rules->after_none, below) < 0)
			return afs_fail_libgit(err);
		if (!after_all || after_none)
			return after_all;
	}
	return 0;
}
