/* One bucket in memory. Each process has its own view of it, in which requests take time and go wrong. */
#pragma once

#include "host.h"

void sim_store_begin(void);
/* Repairs all damage. */
void sim_store_heal(void);

/* With NULL, the checks' view: immediate, undamaged and read-only. */
struct afs_store *sim_store_new(struct sim_process *process);
/* The checks' view, which adds the key of each object that it reads to the set `keys`. */
struct afs_store *sim_store_new_recording(GHashTable *keys);
/* Borrowed and undamaged; NULL if there is no such object. */
GBytes *sim_store_body(const char *key);
