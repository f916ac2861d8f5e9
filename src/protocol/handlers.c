/* The one table of tools. agent-protocol.json says which of them a version offers, and what they take. */
#include "protocol/tool.h"

static const struct {
	const char *name;
	afs_tool_handler *handler;
} handlers[] = {
	{ NULL, NULL },
};

afs_tool_handler *afs_tool_find(const char *name)
{
	for (size_t i = 0; handlers[i].name; i++)
		if (strcmp(handlers[i].name, name) == 0)
			return handlers[i].handler;
	return NULL;
}
