/* agentfs-supervisor: the two processes outside one sandbox. The first, its warden, only waits for the second
 * and clears up after it, so killing either leaves nothing behind. */
#pragma once

/* caller_fd is a stream socket that speaks as control.h does. The caller sends {"spec", "tethered"}, and gets
 * the sandbox's description or an error. If it hangs up sooner, or at any time when tethered, the sandbox
 * ends. Returns in both processes, with their exit status. */
int afs_supervise(int caller_fd);
