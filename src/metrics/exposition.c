#include "metrics/exposition.h"

#include "base/log.h"
#include "store/latency.h"

/* A new list of labels, with one more. An empty value is the same as no label. */
static char *with_label(const char *labels, const char *name, const char *value)
{
	g_autofree char *printable = afs_printable(value ?: "");
	GString *out = g_string_new(labels);

	if (*printable) {
		g_string_append_printf(out, "%s%s=\"", *labels ? "," : "", name);
		for (const char *c = printable; *c; c++) {
			if (*c == '\\' || *c == '"')
				g_string_append_c(out, '\\');
			g_string_append_c(out, *c);
		}
		g_string_append_c(out, '"');
	}
	return g_string_free(out, FALSE);
}

static char *labels_of(const json_t *object, const char *const *names)
{
	char *labels = g_strdup("");

	for (; *names; names++) {
		g_autofree char *before = labels;

		labels = with_label(before, *names, afs_json_string(object, *names));
	}
	return labels;
}

static void add_sample(GString *out, const char *name, const char *suffix, const char *labels, double value)
{
	char number[G_ASCII_DTOSTR_BUF_SIZE];

	g_string_append_printf(out, "%s%s%s%s%s %s\n", name, suffix, *labels ? "{" : "", labels,
			       *labels ? "}" : "", g_ascii_formatd(number, sizeof(number), "%.15g", value));
}

static void add_histogram(GString *out, const char *name, const char *labels, const json_t *latency)
{
	double count = 0;

	for (size_t i = 0; i <= AFS_LATENCY_BOUNDS; i++) {
		char bound[G_ASCII_DTOSTR_BUF_SIZE] = "+Inf";

		if (i < AFS_LATENCY_BOUNDS)
			g_ascii_formatd(bound, sizeof(bound), "%g",
					(double)afs_latency_bounds_us[i] / G_USEC_PER_SEC);

		g_autofree char *bucket = with_label(labels, "le", bound);

		count += json_number_value(json_array_get(json_object_get(latency, "counts"), i));
		add_sample(out, name, "_bucket", bucket, count);
	}
	add_sample(out, name, "_sum", labels,
		   json_number_value(json_object_get(latency, "total_us")) / G_USEC_PER_SEC);
	add_sample(out, name, "_count", labels, count);
}

static void add_by_key(GString *out, const char *name, const struct afs_metric *metric, const char *labels,
		       json_t *values)
{
	const char *key = NULL;
	json_t *value = NULL;

	json_object_foreach(values, key, value)
	{
		g_autofree char *keyed = with_label(labels, metric->label, key);

		if (metric->shape == AFS_METRIC_LATENCY)
			add_histogram(out, name, keyed, value);
		else
			add_sample(out, name, "", keyed, json_number_value(value));
	}
}

static void add_value(GString *out, const char *name, const struct afs_metric *metric, const char *labels,
		      json_t *value)
{
	g_autofree char *worded = NULL;

	switch (metric->shape) {
	case AFS_METRIC_NUMBER:
		if (json_is_array(value))
			add_sample(out, name, "", labels, (double)json_array_size(value));
		else if (!json_is_null(value))
			add_sample(out, name, "", labels, json_is_true(value) ? 1 : json_number_value(value));
		break;
	case AFS_METRIC_MS:
	case AFS_METRIC_DEADLINE:
		if (metric->shape == AFS_METRIC_MS || !json_is_null(value))
			add_sample(out, name, "", labels, json_number_value(value) / 1000);
		break;
	case AFS_METRIC_PRESENCE:
		add_sample(out, name, "", labels, !json_is_null(value));
		break;
	case AFS_METRIC_WORD:
		worded = with_label(labels, metric->label, json_string_value(value));
		add_sample(out, name, "", worded, 1);
		break;
	case AFS_METRIC_BY_KEY:
	case AFS_METRIC_LATENCY:
		add_by_key(out, name, metric, labels, value);
		break;
	}
}

static json_t *member_of(const json_t *object, const char *member)
{
	const char *dot = strchr(member, '.');

	return dot ? json_object_get(json_object_getn(object, member, (size_t)(dot - member)), dot + 1)
		   : json_object_get(object, member);
}

static const char *type_of(const struct afs_metric *metric)
{
	if (metric->shape == AFS_METRIC_LATENCY)
		return "histogram";
	return g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge";
}

void afs_expose(GString *out, const char *prefix, const struct afs_metric *metrics, const json_t *objects,
		const char *const *labels)
{
	g_autoptr(GPtrArray) labelled = g_ptr_array_new_with_free_func(g_free);

	for (size_t i = 0; i < json_array_size(objects); i++)
		g_ptr_array_add(labelled, labels_of(json_array_get(objects, i), labels));
	for (const struct afs_metric *metric = metrics; metric->name; metric++) {
		g_autofree char *name = g_strconcat(prefix, "_", metric->name, NULL);
		bool is_described = false;

		for (guint i = 0; i < labelled->len; i++) {
			json_t *value = member_of(json_array_get(objects, i), metric->member);

			if (!value)
				continue;
			if (!is_described)
				g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name,
						       metric->help, name, type_of(metric));
			is_described = true;
			add_value(out, name, metric, labelled->pdata[i], value);
		}
	}
}
