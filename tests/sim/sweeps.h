/* The sweeper and `agentfs rm`. */
#pragma once

#include "host.h"

void sim_act_as_sweeper(void *arg);
/* Takes steps that are not due, as a sweep whose listings are long out of date may. */
void sim_act_as_stale_sweeper(void *arg);
/* These two go for one session, at a moment when they may meet another actor. */
void sim_act_as_tidier(void *session);
void sim_act_as_remover(void *session);

/* Once all else has ended: lets every session expire, and requires that only openings and tombstones stay. */
void sim_act_to_expire_all(void *arg);
