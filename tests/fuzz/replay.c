/* Runs each target on its corpus, and on seeded mutations of that. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

#define MUTATIONS 100

static void mutate(GRand *rand, GByteArray *bytes)
{
	static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xff };
	guint at = (guint)g_rand_int_range(rand, 0, (gint32)bytes->len);

	switch (g_rand_int_range(rand, 0, 8)) {
	case 0:
		g_byte_array_set_size(bytes, at);
		break;
	case 1:
		g_byte_array_remove_index(bytes, at);
		break;
	case 2:
	case 3:
		bytes->data[at] = edges[g_rand_int(rand) % sizeof(edges)];
		break;
	default:
		bytes->data[at] ^= (uint8_t)(1U << g_rand_int(rand) % 8);
	}
}

static void replay_file(const struct fuzz_target *target, const char *path)
{
	g_autofree char *content = NULL;
	gsize size = 0;

	if (!g_file_get_contents(path, &content, &size, NULL))
		g_error("cannot read %s", path);
	for (guint32 seed = 0; seed <= MUTATIONS; seed++) {
		g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
		g_autoptr(GByteArray) bytes = g_byte_array_new_take(g_memdup2(content, size), size);

		for (guint32 edits = seed ? 1 + seed % 3 : 0; edits > 0 && bytes->len > 1; edits--)
			mutate(rand, bytes);

		/* Of the exact size, so that ASan sees a read past the end. */
		g_autofree uint8_t *input = g_memdup2(bytes->data, bytes->len);

		fprintf(stderr, "%s, mutation %u\n", path, seed);
		fuzz_run(target, input ? afs_bytes_at(input, bytes->len) : afs_bytes_of_text(""));
	}
}

int main(void)
{
	const char *source = g_getenv("srcdir") ?: "."; /* as make check sets it */

	for (const struct fuzz_target *target = fuzz_targets; target->name; target++) {
		g_autofree char *folder = g_build_filename(source, "tests/fuzz/corpus", target->name, NULL);
		g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
		const char *name = NULL;

		if (!dir)
			g_error("the target %s has no corpus in %s", target->name, folder);
		while ((name = g_dir_read_name(dir))) {
			g_autofree char *path = g_build_filename(folder, name, NULL);

			replay_file(target, path);
		}
	}
	return EXIT_SUCCESS;
}
