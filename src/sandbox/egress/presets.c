#include "sandbox/egress/presets.h"

#include <glib.h>

/* No wildcards, and no general storage service: there anyone could have a host that takes uploads. */
const struct afs_builtin_preset afs_builtin_presets[] = {
	{ "crates", { "crates.io", "index.crates.io", "static.crates.io" } },
	{ "github",
	  { "github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com",
	    "objects.githubusercontent.com", "release-assets.githubusercontent.com" } },
	{ "go", { "proxy.golang.org", "sum.golang.org" } },
	{ "npm", { "registry.npmjs.org", "registry.yarnpkg.com" } },
	{ "pypi", { "pypi.org", "files.pythonhosted.org" } },
	{ 0 },
};

const char *afs_preset_naming(const char *host)
{
	for (const struct afs_builtin_preset *preset = afs_builtin_presets; preset->name; preset++)
		if (g_strv_contains(preset->hosts, host))
			return preset->name;
	return NULL;
}
