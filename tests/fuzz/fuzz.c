#include "fuzz.h"

#include "base/io.h"
#include "base/system.h"

#define TARGETS_MAX 64

struct fuzz_target fuzz_targets[TARGETS_MAX + 1];

static char *directory;
static uint64_t random_state;

void fuzz_register(const char *name, void (*run)(struct afs_bytes input))
{
	static size_t count;

	g_assert(count < TARGETS_MAX);
	fuzz_targets[count++] = (struct fuzz_target){ name, run };
}

const char *fuzz_directory(void)
{
	if (!directory)
		directory = g_mkdtemp(g_strdup("/dev/shm/agentfs-fuzz-XXXXXX"));
	g_assert(directory);
	return directory;
}

static void repeatable_random(void *buffer, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		random_state = random_state * 6364136223846793005U + 1;
		((uint8_t *)buffer)[i] = (uint8_t)(random_state >> 56);
	}
}

void fuzz_run(const struct fuzz_target *target, struct afs_bytes input)
{
	random_state = 1;
	afs_system.random = repeatable_random;
	afs_system.threaded = false;
	target->run(input);
	if (directory)
		afs_remove_tree(directory);
	g_clear_pointer(&directory, g_free);
}
