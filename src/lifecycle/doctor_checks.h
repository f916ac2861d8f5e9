/* The checks that doctor.c lists. */
#pragma once

#include "lifecycle/doctor.h"

/* Sets *message, which is empty at first. */
typedef enum afs_verdict afs_check(const struct afs_doctor_config *config, GString *message);

afs_check afs_check_access, afs_check_conditional_writes, afs_check_clock, afs_check_versioning,
	afs_check_expiry_rules;

/* Sets the message and yields the verdict: return AFS_VERDICT(FAILED, message, "..."). */
#define AFS_VERDICT(verdict, message, ...) (g_string_printf((message), __VA_ARGS__), AFS_VERDICT_##verdict)
