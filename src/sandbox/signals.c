#include "sandbox/signals.h"

GPtrArray *afs_signals_catch(struct event_base *base, const int *numbers, event_callback_fn callback,
			     void *arg)
{
	GPtrArray *events = g_ptr_array_new_with_free_func((GDestroyNotify)event_free);

	for (; *numbers; numbers++) {
		struct event *event = evsignal_new(base, *numbers, callback, arg);

		evsignal_add(event, NULL);
		g_ptr_array_add(events, event);
	}
	return events;
}
