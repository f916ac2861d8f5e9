/* Checks that this host can mount sessions and run sandboxes. Makes and removes one cgroup. */
#pragma once

#include "base/settings.h"
#include "lifecycle/doctor.h"

/* Appends to what afs_doctor_run() gave. What only sandboxes need is at worst a warning. */
void afs_doctor_check_host(const struct afs_settings *settings, GArray *findings);
