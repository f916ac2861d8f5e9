/* What the files behind retire.h share. A step returns AFS_RETIRE_DONE when it has settled the outcome. */
#pragma once

#include "lifecycle/retire.h"
#include "workspace/collect.h"
#include "workspace/writer.h"

enum {
	AFS_RETIRE_DONE = 1,
};

struct afs_retiring {
	struct afs_retire config;
	struct afs_retired *result;
	bool forced;           /* by a person, so it need not be idle, and may be kept */
	bool purging;          /* nothing is published, and every plain object goes */
	struct afs_claim dead; /* a writer whose lease is void */

	struct afs_reader *reader;
	struct afs_head head;            /* as it was judged */
	struct afs_lease lease;          /* as last read */
	struct afs_inventory *inventory; /* of the last collection */
	GHashTable *inputs;              /* key to ETag; may be NULL */
	struct afs_origin origin;        /* of the session that is being deleted, if known */
};

typedef int afs_retire_step(struct afs_retiring *job, struct afs_error *err);

/* Reads the head and runs step. job has its first five members set. */
int afs_retiring_run(struct afs_retiring *job, afs_retire_step *step, struct afs_error *err);

static inline int afs_retiring_end(struct afs_retiring *job, enum afs_retire_outcome outcome)
{
	job->result->outcome = outcome;
	return AFS_RETIRE_DONE;
}

static inline bool afs_head_is_deleted(const struct afs_head *head)
{
	return !head->newest || head->newest->kind == AFS_ENTRY_TOMBSTONE;
}

/* retire.c */
/* Ends the job if a writer has the session, or it has been accessed. */
afs_retire_step afs_retiring_check_idle;
/* The second half alone, for when the head is ours. */
afs_retire_step afs_retiring_check_access;
/* Opens on the head that was judged. */
int afs_retiring_open(struct afs_retiring *job, struct afs_writer **ret, struct afs_error *err);
/* Passes rc on, unless it says that another writer came. */
int afs_retiring_yield(struct afs_retiring *job, int rc);
int afs_retiring_collect(struct afs_retiring *job, const struct afs_entry *ended, struct afs_error *err);
int afs_retiring_mark(const struct afs_retiring *job, enum afs_mark mark, struct afs_error *err);

/* retire_delete.c */
afs_retire_step afs_retiring_delete;
/* For a head that is deleted. */
afs_retire_step afs_retiring_resume;

/* retire_tidy.c: collects a closed head, drops its history, repacks and collects again. */
afs_retire_step afs_retiring_trim;

/* retire_plain.c */
/* Notes the inputs and the origin of commit. ret_published may be NULL. */
int afs_retiring_inspect(struct afs_retiring *job, const struct afs_entry *commit, bool *ret_published,
			 struct afs_error *err);
/* Publishes output/ and moves the head on. If some of it cannot be, ends the job with only output/ left. */
afs_retire_step afs_retiring_publish;
/* Inputs that were stored after inputs_until_ms stay. */
int afs_retiring_remove_plain(struct afs_retiring *job, int64_t inputs_until_ms, struct afs_error *err);
