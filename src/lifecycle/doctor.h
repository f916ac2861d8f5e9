/* Checks that a store is fit to hold sessions. Writes and removes small objects under _agentfs/doctor/. */
#pragma once

#include "store/store.h"

enum afs_verdict {
	AFS_VERDICT_OK,
	AFS_VERDICT_SKIPPED, /* a check that it depends on failed */
	AFS_VERDICT_WARNING, /* costs money or a feature, or could not be checked */
	AFS_VERDICT_FAILED,  /* mounts would fail, or data would be lost */
};

struct afs_finding {
	const char *check;
	enum afs_verdict verdict;
	char *message; /* may quote the server */
};

struct afs_doctor_config {
	struct afs_store *store;
	bool single_writer;
};

/* Runs every check. The caller unrefs the result, an array of struct afs_finding. */
GArray *afs_doctor_run(const struct afs_doctor_config *config);
const char *afs_verdict_name(enum afs_verdict verdict);
