/* Who takes part in a run. */
#pragma once

/* Spawns this seed's actors. */
void sim_cast(void);
/* Spawns one that mounts the session on each host that still has journals, which must then all be gone. */
void sim_cast_recovery(void);
