/* Small additions to Jansson. */
#pragma once

#include <glib.h>
#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* A JSON string for any bytes: what is not UTF-8 is replaced. NULL gives null. */
json_t *afs_json_text(const char *text);

/* A member's text, borrowed from object. NULL unless it is a string. */
static inline const char *afs_json_string(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}
