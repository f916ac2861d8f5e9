/* Hosts, their state directories, the processes on them, and their crashes. */
#pragma once

#include "scheduler.h"
#include "workspace/workspace.h"

#define SIM_HOSTS 3
#define SIM_SESSIONS 4

extern const char *const sim_sessions[SIM_SESSIONS];

struct sim_host {
	char *state_dir;
	GHashTable *flushed; /* a journal's path in state_dir, to how much of it a power cut spares */
	GPtrArray *removed;  /* journals that a power cut may bring back */
};

/* One run of a daemon or a command. It stays on record until the seed ends. */
struct sim_process {
	struct sim_host *host;
	const char *session;
	struct afs_store *store;
	struct afs_workspace *ws;
	/* It has crashed. It still runs, to free its memory, but no longer reaches the store or the host. */
	bool dead;
	bool takeover;
	bool contested;                      /* another host has opened its session since it started */
	const struct sim_process *successor; /* the first to open its session after it did */
	bool drains, deletes;
	bool outlived;          /* its session has been deleted since it started */
	bool editing;           /* a snapshot or rollback is under way */
	unsigned named;         /* a bit for each of sim_snapshots that it has set out to change */
	int64_t idle_ms;        /* a sweeper's: it must leave alone what was written more recently */
	int64_t idle_since_ms;  /* the same as a date, if it takes only one step */
	int64_t listing_lag_ms; /* the reply to its next listing takes this much longer */
	uint64_t epoch;
	unsigned version; /* after its last operation */
	unsigned flushed; /* the last that fsync=local has promised */
	unsigned owed;    /* the last that must not be lost, given the crashes so far */
};

void sim_hosts_begin(void);
/* Removes the state directories. */
void sim_hosts_end(void);
struct sim_host *sim_host(unsigned index);
struct sim_host *sim_any_host(void);
/* Mostly the first, so that writers meet. */
const char *sim_any_session(void);
bool sim_host_has_journals(const struct sim_host *host, const char *session);
/* The paths of all files under a directory, which need not exist. */
GPtrArray *sim_files_under(const char *path);

/* The calling actor runs in it from now on. */
struct sim_process *sim_process_start(struct sim_host *host, const char *session);
void sim_process_end(struct sim_process *process);
GPtrArray *sim_processes(void);

/* Here the caller's host may crash. Never sleeps. */
void sim_crash_point(void);
