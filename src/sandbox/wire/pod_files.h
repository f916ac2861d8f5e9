/* What a pod's volume holds besides the session. Only root can write there. Init includes this too. */
#pragma once

#define AFS_POD_DIR ".agentfs"

/* In that directory. */
#define AFS_POD_INIT "init"
#define AFS_POD_SOCKET "control"  /* as afs_control_socket() names it; gone once init has connected */
#define AFS_POD_REQUEST "request" /* a task, from the pod to its node's daemon */
#define AFS_POD_TASK "task"       /* the task that has begun, for a restarted sidecar */
#define AFS_POD_ENDED "ended"     /* holds init's exit status */
