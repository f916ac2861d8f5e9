#include "transfer/risks.h"

#include <sys/stat.h>

#include "base/git_name.h"
#include "base/link_text.h"
#include "transfer/walk.h"

/* Files and directories that a tool obeys without being asked to, at any depth. */
/* clang-format off */
static const char *const obeyed_names[] = {
	/* git and its hooks */
	".gitmodules", ".gitattributes", ".gitconfig", ".lfsconfig", ".githooks", ".husky",
	".pre-commit-config.yaml", "lefthook.yml",
	/* shells */
	".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile", ".zshrc", ".zshenv", ".zprofile",
	".zlogin", ".envrc", ".mise.toml", "mise.toml", ".ripgreprc", ".gdbinit",
	/* editors */
	".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".exrc", ".vimrc", ".nvim.lua",
	".dir-locals.el",
	/* agents */
	".mcp.json", ".claude", ".codex", ".cursor", ".gemini", ".aider.conf.yml",
	/* package managers */
	".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".cargo",
	/* CI */
	".github", ".gitea", ".forgejo", ".gitlab-ci.yml", ".circleci", ".buildkite", ".travis.yml", ".drone.yml",
	"jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml",
	NULL,
};
/* clang-format on */

static const struct {
	const char *name, *description;
} risks[] = {
	{ "run_by_tool", "a tool on the host may run it" },
	{ "executable", "newly executable" },
	{ "link_outside", "a link that may lead out of the tree or into .git" },
	{ "repository", "part of a bare git repository" },
	{ "case_collision", "collides with another name where case is ignored" },
};

static bool is_obeyed(const char *path)
{
	g_autofree char *valid = g_utf8_make_valid(path, -1);
	g_autofree char *folded = g_utf8_casefold(valid, -1);
	g_auto(GStrv) names = g_strsplit(folded, "/", 0);

	for (char **name = names; *name; name++)
		if (g_strv_contains(obeyed_names, *name))
			return true;
	return false;
}

static bool may_leave(const char *path, const char *target)
{
	return !afs_link_stays_inside(target, afs_path_depth(path), NULL, NULL) || afs_path_has_git(target);
}

unsigned afs_risks_of(const struct afs_change *change)
{
	const struct afs_file_state *new = &change->new;

	if (!new->path)
		return 0;
	return (is_obeyed(new->path) ? AFS_RISK_RUN_BY_TOOL : 0) |
	       (new->mode & ~change->old.mode &S_IXUSR ? AFS_RISK_EXECUTABLE : 0) |
	       (new->target &&may_leave(new->path, new->target) ? AFS_RISK_LINK_OUTSIDE : 0);
}

const char *afs_risk_name(enum afs_risk risk)
{
	return risks[__builtin_ctz(risk)].name;
}

const char *afs_risk_description(enum afs_risk risk)
{
	return risks[__builtin_ctz(risk)].description;
}
