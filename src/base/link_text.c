#include "base/link_text.h"

#include <string.h>

bool afs_link_stays_inside(const char *target, unsigned depth, afs_link_detour_check *check, void *arg)
{
	bool descended = false;

	if (*target == '/')
		return false;
	for (const char *name = target; *name; name += strspn(name, "/")) {
		size_t length = strcspn(name, "/");

		if (length == 2 && strncmp(name, "..", 2) == 0) {
			if (depth-- == 0 || (descended && !(check && check(arg, (size_t)(name - target)))))
				return false;
			descended = false;
		} else if (length != 1 || *name != '.') {
			descended = true;
			depth++;
		}
		name += length;
	}
	return true;
}

unsigned afs_path_depth(const char *path)
{
	unsigned depth = 0;

	for (; *path; path++)
		depth += *path == '/';
	return depth;
}
