/* Fuzz targets. libFuzzer drives them under `make fuzz`, and replay.c under `make check`. */
#pragma once

#include "base/bytes.h"

/* Defines a target, which aborts if it finds a fault. Its first inputs are in corpus/NAME. */
#define FUZZ_TARGET(name)                                                                                    \
	static void fuzz_##name(struct afs_bytes input);                                                     \
	__attribute__((constructor)) static void register_##name(void)                                       \
	{                                                                                                    \
		fuzz_register(#name, fuzz_##name);                                                           \
	}                                                                                                    \
	static void fuzz_##name(struct afs_bytes input)

struct fuzz_target {
	const char *name;
	void (*run)(struct afs_bytes input);
};

/* Ends with a NULL name. */
extern struct fuzz_target fuzz_targets[];

void fuzz_register(const char *name, void (*run)(struct afs_bytes input));
/* Runs one input with no threads and repeatable randomness. */
void fuzz_run(const struct fuzz_target *target, struct afs_bytes input);
/* A directory in memory, which is removed after this input. */
const char *fuzz_directory(void);
