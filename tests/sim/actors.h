/* Who takes part in a run. */
#pragma once

/* Spawns this seed's actors. */
void sim_cast(void);
/* Spawns one that mounts or drains wherever there still are journals, which must then all be gone. */
void sim_cast_recovery(void);
