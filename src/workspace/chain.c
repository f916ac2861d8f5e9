#include "workspace/chain.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "workspace/history.h"

static struct afs_generation *link_at(const GPtrArray *chain, guint index)
{
	return chain->pdata[index];
}

GPtrArray *afs_chain_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)afs_generation_unref);
}

static int is_journal(const struct dirent *entry)
{
	return g_str_has_suffix(entry->d_name, AFS_JOURNAL_SUFFIX);
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

/* A crash can leave a file before its header, with nothing in it to lose. */
static void set_aside(int dir_fd, const char *name, const struct afs_error *why)
{
	g_autofree char *new_name = g_strconcat(name, ".damaged", NULL);
	struct stat st;

	if (fstatat(dir_fd, name, &st, 0) == 0 && st.st_size <= AFS_JOURNAL_HEADER_SIZE)
		unlinkat(dir_fd, name, 0);
	else if (renameat(dir_fd, name, dir_fd, new_name) == 0)
		afs_log("%s; it is kept as %s", why->msg, new_name);
}

static int load(int dir_fd, const char *name, GPtrArray *chains, struct afs_error *err)
{
	struct afs_generation *generation = NULL;
	GPtrArray *chain = chains->len ? chains->pdata[chains->len - 1] : NULL;
	int rc = afs_generation_load(dir_fd, name, &generation, err);

	if (rc == -EBADMSG)
		set_aside(dir_fd, name, err);
	if (rc < 0)
		return rc == -EBADMSG ? 0 : rc;
	if (!generation->size) {
		afs_generation_discard(generation);
		afs_generation_unref(generation);
		return 0;
	}
	if (!chain || !afs_id_equal(link_at(chain, 0)->lineage.journal, generation->lineage.journal))
		g_ptr_array_add(chains, chain = afs_chain_new());
	g_ptr_array_add(chain, generation);
	return 0;
}

int afs_chains_load(int dir_fd, GPtrArray **ret, struct afs_error *err)
{
	g_autoptr(GPtrArray) chains = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	g_autofree struct dirent **entries = NULL;
	int count = scandirat(dir_fd, ".", &entries, is_journal, compare_names);
	int rc = count < 0 ? afs_fail_errno(err, "list the journals") : 0;

	for (int i = 0; i < count; i++) {
		if (rc == 0)
			rc = load(dir_fd, entries[i]->d_name, chains, err);
		free(entries[i]);
	}
	if (rc == 0)
		*ret = g_steal_pointer(&chains);
	return rc;
}

static void discard_first(GPtrArray *chain)
{
	afs_generation_discard(link_at(chain, 0));
	g_ptr_array_remove_index(chain, 0);
}

void afs_chain_discard(GPtrArray *chain)
{
	while (chain->len)
		discard_first(chain);
}

void afs_chain_drop_saved(GPtrArray *chain, const struct afs_entry *manifest)
{
	const struct afs_retained *reached =
		manifest && chain->len
			? afs_history_find_journal(manifest, link_at(chain, 0)->lineage.journal)
			: NULL;

	while (reached && chain->len && link_at(chain, 0)->lineage.sequence <= reached->lineage.sequence)
		discard_first(chain);
}

GPtrArray *afs_chain_cut_at_gap(GPtrArray *chain)
{
	GPtrArray *rest = afs_chain_new();
	guint whole = 1;

	while (whole < chain->len &&
	       afs_lineage_equal(link_at(chain, whole)->parent, link_at(chain, whole - 1)->lineage) &&
	       link_at(chain, whole)->parent_size == link_at(chain, whole - 1)->size)
		whole++;
	while (whole < chain->len)
		g_ptr_array_add(rest, g_ptr_array_steal_index(chain, whole));
	return rest;
}

bool afs_chain_follows(const GPtrArray *chain, const struct afs_entry *manifest)
{
	return afs_lineage_equal(link_at(chain, 0)->parent,
				 manifest ? manifest->lineage : (struct afs_lineage){ 0 });
}

int afs_chain_commit(GPtrArray *chain, struct afs_writer *writer, struct afs_reader *reader,
		     struct afs_error *err)
{
	struct afs_uplink uplink = { .reader = reader, .session = writer->session, .epoch = writer->epoch };

	/* Once a torn generation is committed, the one that followed it would seem to fit. That one has been
	 * removed, and a power cut must not bring it back. */
	if (chain->len && fsync(link_at(chain, 0)->dir_fd) < 0)
		return afs_fail_errno(err, "flush the journals' directory");
	while (chain->len) {
		AFS_AUTO(afs_entry) *draft = afs_writer_draft(writer, AFS_ENTRY_COMMIT);

		if (afs_commit_stage(writer, &uplink, link_at(chain, 0), draft,
				     chain->len == 1 ? "recovered" : NULL, err) < 0 ||
		    afs_writer_push(writer, err) < 0)
			return afs_error_result(err);
		discard_first(chain);
	}
	return 0;
}
