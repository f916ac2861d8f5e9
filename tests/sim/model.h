/* Every operation that returns makes a new version of a small tree. Versions are numbered and each has a
 * parent, so "is this operation in that tree?" is a question of ancestry. Version 0 is empty. */
#pragma once

#include "run.h"
#include "workspace/files.h"

#define SIM_FILES 6 /* half in the root, and half in one folder */
#define SIM_FILE_BYTES 160
#define SIM_STAMPS 1000000

struct sim_file {
	bool exists;
	unsigned size;
	uint8_t data[SIM_FILE_BYTES];
	uint16_t writers[SIM_FILE_BYTES]; /* the version that wrote each byte; 0 in a hole */
};

struct sim_version {
	unsigned parent;
	bool has_folder;
	struct sim_file files[SIM_FILES];
};

void sim_model_begin(void);
unsigned sim_next_version(void);
const struct sim_version *sim_version(unsigned number);
/* Whether `later` is `earlier` or descends from it. */
bool sim_includes(unsigned later, unsigned earlier);

/* Makes one random operation on ws, which holds *version, and moves *version on if that changed anything.
 * An error is returned only if a fault can explain it. */
int sim_operate(struct afs_workspace *ws, struct afs_call *call, unsigned *version);
/* Reads all of ws, and fails the run unless that is exactly one version. */
int sim_observe(struct afs_workspace *ws, struct afs_call *call, unsigned *ret_version);
