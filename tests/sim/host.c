/* A crash gives the host a copy of its state directory as it is at that moment, and leaves the old one to the
 * dead processes. The C library's calls at the end of this file are replaced for the whole program, so that
 * a crash can come between any two steps on the disk, and knows what was flushed. */
#include "host.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "store.h"
#include "workspace/generation.h"

struct flushed {
	size_t size;
	bool named; /* its directory was flushed too */
};

struct removed {
	char *path; /* in the state directory */
	char *content;
	size_t size;
};

const char *const sim_sessions[SIM_SESSIONS] = { "work", "red", "green", "blue" };

static char *scratch;
static unsigned directories;
static struct sim_host hosts[SIM_HOSTS];
static GPtrArray *processes;

static void removed_free(void *arg)
{
	struct removed *removed = arg;

	g_free(removed->path);
	g_free(removed->content);
	g_free(removed);
}

static char *new_state_dir(void)
{
	return g_strdup_printf("%s/%u", scratch, directories++);
}

void sim_hosts_begin(void)
{
	scratch = g_strdup("/dev/shm/agentfs-sim.XXXXXX");
	if (!g_mkdtemp(scratch))
		g_error("create %s: %s", scratch, g_strerror(errno));
	directories = 0;
	processes = g_ptr_array_new_with_free_func(g_free);
	for (int i = 0; i < SIM_HOSTS; i++)
		hosts[i] = (struct sim_host){ new_state_dir(),
					      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
					      g_ptr_array_new_with_free_func(removed_free) };
}

static int remove_one(const char *path, const struct stat *st G_GNUC_UNUSED, int type G_GNUC_UNUSED,
		      struct FTW *where G_GNUC_UNUSED)
{
	return remove(path);
}

void sim_hosts_end(void)
{
	if (!scratch)
		return;
	nftw(scratch, remove_one, 16, FTW_DEPTH | FTW_PHYS);
	g_clear_pointer(&scratch, g_free);
	g_ptr_array_unref(processes);
	for (int i = 0; i < SIM_HOSTS; i++) {
		g_free(hosts[i].state_dir);
		g_hash_table_unref(hosts[i].flushed);
		g_ptr_array_unref(hosts[i].removed);
	}
}

struct sim_host *sim_host(unsigned index)
{
	return &hosts[index];
}

struct sim_host *sim_any_host(void)
{
	return sim_host(sim_below(SIM_HOSTS));
}

const char *sim_any_session(void)
{
	return sim_sessions[sim_one_in(2) ? 0 : sim_below(SIM_SESSIONS)];
}

GPtrArray *sim_processes(void)
{
	return processes;
}

struct sim_process *sim_process_start(struct sim_host *host, const char *session)
{
	struct sim_process *process = g_new(struct sim_process, 1);

	*process = (struct sim_process){ .host = host, .session = session, .store = sim_store_new(process) };
	g_ptr_array_add(processes, process);
	sim_self()->process = process;
	sim_trace("starts on host %d", (int)(host - hosts));
	return process;
}

void sim_process_end(struct sim_process *process)
{
	g_clear_pointer(&process->ws, afs_workspace_free);
	g_clear_pointer(&process->store, afs_store_free);
	sim_self()->process = NULL;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static void gather_files(const char *dir, GPtrArray *files)
{
	g_autofree struct dirent **entries = NULL;
	int count = scandir(dir, &entries, is_visible, alphasort);

	for (int i = 0; i < count; i++) {
		g_autofree struct dirent *entry = entries[i];
		g_autofree char *path = g_strconcat(dir, "/", entry->d_name, NULL);

		if (entry->d_type == DT_DIR)
			gather_files(path, files);
		else
			g_ptr_array_add(files, g_steal_pointer(&path));
	}
}

GPtrArray *sim_files_under(const char *path)
{
	GPtrArray *files = g_ptr_array_new_with_free_func(g_free);

	gather_files(path, files);
	return files;
}

static bool is_journal(const char *path)
{
	return g_str_has_suffix(path, AFS_JOURNAL_SUFFIX);
}

static GPtrArray *staged_files(const struct sim_host *host)
{
	g_autofree char *path = g_strconcat(host->state_dir, "/journals", NULL);

	return sim_files_under(path);
}

bool sim_host_has_journals(const struct sim_host *host, const char *session)
{
	g_autofree char *folder = g_strconcat(host->state_dir, "/journals/", session, ".", NULL);
	g_autoptr(GPtrArray) files = staged_files(host);

	for (guint i = 0; i < files->len; i++)
		if (is_journal(files->pdata[i]) && g_str_has_prefix(files->pdata[i], folder))
			return true;
	return false;
}

/* Spoils what was not flushed. False if the file is gone. What is left is on the disk for good. */
static bool survives_power_cut(struct sim_host *host, const char *path, char *content, size_t *size)
{
	const struct flushed *flushed = g_hash_table_lookup(host->flushed, path);
	size_t safe = flushed ? MIN(flushed->size, *size) : 0;

	if (!(flushed && flushed->named) && sim_one_in(5))
		return false;
	if (safe < *size) {
		size_t at = safe + sim_below(*size - safe), rest = *size - at;
		unsigned fate = sim_below(4);

		if (fate == 0)
			*size = at;
		else if (fate == 1)
			content[at] ^= 0x10;
		else if (fate == 2)
			memset(content + at, 0, 1 + sim_below(rest));
		sim_trace("%s: %s at byte %zu", path,
			  (const char *[]){ "cut", "flipped", "zeroed", "whole" }[fate], at);
	}
	g_hash_table_insert(host->flushed, g_strdup(path),
			    g_memdup2(&(struct flushed){ *size, true }, sizeof(struct flushed)));
	return true;
}

static void restore(struct sim_host *host, const char *path, char *content, size_t size, bool power_cut)
{
	g_autofree char *target = g_strconcat(host->state_dir, path, NULL);
	g_autofree char *dir = g_path_get_dirname(target);

	if (power_cut && !survives_power_cut(host, path, content, &size))
		return;
	g_mkdir_with_parents(dir, 0700);
	if (!g_file_set_contents_full(target, content, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
		g_error("cannot write %s", target);
}

static void move_to_copy(struct sim_host *host, bool power_cut)
{
	g_autoptr(GPtrArray) files = staged_files(host);
	g_autofree char *old = g_steal_pointer(&host->state_dir);

	host->state_dir = new_state_dir();
	mkdir(host->state_dir, 0700);
	for (guint i = 0; i < files->len; i++) {
		g_autofree char *content = NULL;
		gsize size;

		if (g_file_get_contents(files->pdata[i], &content, &size, NULL))
			restore(host, (char *)files->pdata[i] + strlen(old), content, size, power_cut);
	}
	while (power_cut && host->removed->len) {
		const struct removed *removed = host->removed->pdata[0];

		if (sim_one_in(3))
			restore(host, removed->path, removed->content, removed->size, true);
		g_ptr_array_remove_index(host->removed, 0);
	}

	g_autofree char *from = g_strconcat(old, "/rescued", NULL);
	g_autofree char *to = g_strconcat(host->state_dir, "/rescued", NULL);

	rename(from, to);
}

static void crash(struct sim_host *host, enum sim_fault how)
{
	for (guint i = 0; i < processes->len; i++) {
		struct sim_process *process = processes->pdata[i];

		if (process->host != host)
			continue;
		process->dead = true;
		if (how != SIM_KILL)
			process->owed = how == SIM_POWER_CUT ? MIN(process->owed, process->flushed) : 0;
	}
	if (how != SIM_HOST_LOSS) {
		move_to_copy(host, how == SIM_POWER_CUT);
		return;
	}
	g_free(host->state_dir);
	host->state_dir = new_state_dir();
	g_ptr_array_set_size(host->removed, 0);
}

static struct sim_host *calling_host(void)
{
	const struct sim_process *process = sim_self()->process;

	return process && !process->dead ? process->host : NULL;
}

void sim_crash_point(void)
{
	for (enum sim_fault how = SIM_KILL; how <= SIM_HOST_LOSS; how++)
		if (calling_host() && sim_strikes(how))
			crash(calling_host(), how);
}

/* A crash point. Then, if a power cut may come, the path of fd in the caller's state directory; else NULL. */
static char *step_on_disk(int fd)
{
	char link[32];

	sim_crash_point();
	if (!calling_host() || !sim_suffers(SIM_POWER_CUT))
		return NULL;
	g_snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

	g_autofree char *path = g_file_read_link(link, NULL);
	const char *state_dir = calling_host()->state_dir;

	return g_str_has_prefix(path, state_dir) ? g_strdup(path + strlen(state_dir)) : NULL;
}

static struct flushed *flushed_of(const char *path)
{
	GHashTable *table = calling_host()->flushed;

	if (!g_hash_table_contains(table, path))
		g_hash_table_insert(table, g_strdup(path), g_new0(struct flushed, 1));
	return g_hash_table_lookup(table, path);
}

static bool is_in(const char *path, const char *dir)
{
	return g_str_has_prefix(path, dir) && strrchr(path, '/') == path + strlen(dir);
}

static void flush_names(struct sim_host *host, const char *dir)
{
	g_autoptr(GPtrArray) files = staged_files(host);

	for (guint i = 0; i < files->len; i++) {
		const char *path = (char *)files->pdata[i] + strlen(host->state_dir);

		if (is_in(path, dir))
			flushed_of(path)->named = true;
	}
	for (guint i = host->removed->len; i-- > 0;)
		if (is_in(((struct removed *)host->removed->pdata[i])->path, dir))
			g_ptr_array_remove_index(host->removed, i);
}

int fsync(int fd)
{
	g_autofree char *path = step_on_disk(fd);
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -1;
	if (path && S_ISDIR(st.st_mode))
		flush_names(calling_host(), path);
	else if (path)
		flushed_of(path)->size = st.st_size;
	return 0;
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

int unlinkat(int fd, const char *name, int flag)
{
	g_autofree char *dir = is_journal(name) ? step_on_disk(fd) : NULL;
	g_autofree char *path = dir ? g_strconcat(calling_host()->state_dir, dir, "/", name, NULL) : NULL;
	struct removed removed = { 0 };

	if (path && g_file_get_contents(path, &removed.content, &removed.size, NULL)) {
		removed.path = g_strconcat(dir, "/", name, NULL);
		g_ptr_array_add(calling_host()->removed, g_memdup2(&removed, sizeof(removed)));
	}
	return (int)syscall(SYS_unlinkat, fd, name, flag);
}

ssize_t pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
	sim_crash_point();
	return syscall(SYS_pwritev, fd, iovec, count, offset, 0L);
}

/* These two are only for speed: filling the reserve would take longer than a whole run. */
int fallocate(int fd, int mode, off_t offset, off_t len)
{
	return mode ? (int)syscall(SYS_fallocate, fd, mode, offset, len) : 0;
}

int malloc_trim(size_t pad G_GNUC_UNUSED)
{
	return 0;
}
