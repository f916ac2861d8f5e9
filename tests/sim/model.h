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
	unsigned stamp; /* what its files say: its own number, or after a rollback an older one */
	bool has_folder;
	struct sim_file files[SIM_FILES];
};

void sim_model_begin(void);
unsigned sim_next_version(void);
const struct sim_version *sim_version(unsigned number);
/* Whether `later` is `earlier` or descends from it. */
bool sim_includes(unsigned later, unsigned earlier);
/* A new version after `from`, with the files of `to`. */
unsigned sim_roll_back(unsigned from, unsigned to);
/* Whether `later`, `earlier` or a version between them has that stamp. */
bool sim_stamp_between(unsigned stamp, unsigned later, unsigned earlier);

/* Makes one random operation on ws, which holds *version, and moves *version on if that changed anything.
 * An error is returned only if a fault can explain it, or the call may not wait. */
int sim_operate(struct afs_workspace *ws, struct afs_call *call, unsigned *version);
/* Reads all of ws, and fails the run unless that is exactly one version. */
int sim_observe(struct afs_workspace *ws, struct afs_call *call, unsigned *ret_stamp);

struct sim_handle {
	uint64_t handle; /* 0: none */
	unsigned version, index;
};

/* Holds some file of ws, which has that version. */
struct sim_handle sim_hold(struct afs_workspace *ws, unsigned version);
/* Invariant 10: after a rollback it gives the bytes that it gave before, or ESTALE. Lets go of it. */
void sim_check_handle(struct afs_workspace *ws, struct sim_handle held);
