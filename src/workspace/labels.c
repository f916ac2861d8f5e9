#include "workspace/labels.h"

#include "workspace/history.h"

struct wish {
	struct afs_lineage files;
	char label[AFS_LABEL_MAX + 1];
};

static bool is_labelled(const struct afs_entry *manifest, struct afs_lineage files)
{
	const struct afs_retained *item = afs_history_find_lineage(manifest, files);

	return item && *item->label;
}

const char *afs_label_wanted(const struct afs_workspace *ws, struct afs_lineage files)
{
	for (const GList *link = ws->saving.labels; link; link = link->next) {
		const struct wish *wish = link->data;

		if (afs_lineage_equal(wish->files, files))
			return wish->label;
	}
	return NULL;
}

void afs_label_want(struct afs_workspace *ws, const char *label)
{
	struct wish wish = { .files = afs_current_lineage(ws) };

	if (afs_label_wanted(ws, wish.files) || is_labelled(ws->saving.manifest, wish.files))
		return;
	g_strlcpy(wish.label, label, sizeof(wish.label));
	ws->saving.labels = g_list_prepend(ws->saving.labels, g_memdup2(&wish, sizeof(wish)));
}

void afs_labels_apply(struct afs_workspace *ws)
{
	if (!ws->saving.labels || !ws->writer->commit)
		return;

	AFS_AUTO(afs_entry) *shared = ws->writer->commit;
	GArray *retained = (ws->writer->commit = afs_entry_new(shared))->retained;

	for (guint i = 0; i < retained->len; i++) {
		struct afs_retained *item = &g_array_index(retained, struct afs_retained, i);

		if (!*item->label)
			g_strlcpy(item->label, afs_label_wanted(ws, item->lineage) ?: "",
				  sizeof(item->label));
	}
}

void afs_labels_confirm(struct afs_workspace *ws, struct afs_entry *manifest)
{
	afs_entry_unref(ws->saving.manifest);
	ws->saving.manifest = afs_entry_ref(manifest);
	for (GList *link = ws->saving.labels, *next; link; link = next) {
		next = link->next;
		if (!is_labelled(manifest, ((struct wish *)link->data)->files))
			continue;
		g_free(link->data);
		ws->saving.labels = g_list_delete_link(ws->saving.labels, link);
	}
}
