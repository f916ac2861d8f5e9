/* Signals as events of a loop. */
#pragma once

#include <event2/event.h>
#include <glib.h>

/* numbers ends with 0. They are caught until the result is unreferenced, which must come before base's end.
 */
GPtrArray *afs_signals_catch(struct event_base *base, const int *numbers, event_callback_fn callback,
			     void *arg);
