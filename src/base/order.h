/* Strings in the order of their bytes, for GLib's containers. */
#pragma once

#include <glib.h>
#include <string.h>

/* For g_ptr_array_sort(), which passes the elements' addresses. */
static inline int afs_compare_string_elements(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

/* For a GTree. */
static inline int afs_compare_string_keys(const void *left, const void *right, G_GNUC_UNUSED void *arg)
{
	return strcmp(left, right);
}
