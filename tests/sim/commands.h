/* Commands that need no mount: fork and drain. */
#pragma once

#include "host.h"

/* With NULL, it chooses the parent. */
void sim_act_as_forker(void *session);
/* Forks the commit that the session will drop next. */
void sim_act_as_late_forker(void *session);

void sim_drain(struct sim_host *host, const char *session);
void sim_act_as_drainer(void *arg);
