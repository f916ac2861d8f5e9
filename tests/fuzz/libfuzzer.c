/* Hands libFuzzer the target that AGENTFS_FUZZ_TARGET names. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size); // NOLINT(readability-identifier-naming)

static const struct fuzz_target *chosen_target(void)
{
	for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
		if (g_strcmp0(target->name, getenv("AGENTFS_FUZZ_TARGET")) == 0)
			return target;
	fputs("AGENTFS_FUZZ_TARGET must name a folder of tests/fuzz/corpus\n", stderr);
	_Exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) // NOLINT(readability-identifier-naming)
{
	static const struct fuzz_target *target;

	if (!target)
		target = chosen_target();
	fuzz_run(target, afs_bytes_at(data, size));
	return 0;
}
