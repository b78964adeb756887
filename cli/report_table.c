/* A report for people: the rows, then what the figures rest on and why some are missing. */
#include <string.h>

#include "base/fields.h"
#include "base/units.h"
#include "cli/report.h"
#include "cli/table.h"
#include "collector/query/query.h"
#include "metrics/latency.h"

#define CUT_STACKS_NOTED 0.01

/* Which columns stay longest on a narrow terminal. */
enum need {
	ALWAYS,
	NEED_SOURCE,
	NEED_WINDOWS,
	NEED_SECONDS,
	NEED_KERNEL,
	NEED_MODULE,
	NEED_LATER_METRIC,
	NEED_FIRST_METRIC,
};

static bool has_value(const json_t *figure)
{
	return json_is_number(json_object_get(figure, "value"));
}

static bool is_blurred(const json_t *figure)
{
	return json_is_true(json_object_get(figure, "blurred"));
}

static bool is_partial(const json_t *figure)
{
	return json_object_get(figure, "coverage") != NULL;
}

static bool is_from_events(const json_t *figure)
{
	return strcmp(text_at(figure, "estimator"), "events") == 0;
}

static bool is_disputed(const json_t *figure)
{
	return json_is_false(json_object_get(json_object_get(figure, "cross_check"), "agrees"));
}

static bool any_row(const json_t *rows, const char *metric, bool (*test)(const json_t *figure))
{
	const json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (test(report_figure(row, metric)))
			return true;
	}
	return false;
}

static void add_columns(struct table *t, const json_t *answer, const GPtrArray *keys,
			const GPtrArray *metrics)
{
	for (guint k = 0; k < keys->len; k++) {
		bool is_aside = g_str_has_suffix(keys->pdata[k], "module") && keys->len > 1;

		table_column(t, keys->pdata[k], COLUMN_TEXT, is_aside ? NEED_MODULE : ALWAYS);
	}
	if (*text_at(answer, "weight"))
		table_column(t, text_at(answer, "weight"), COLUMN_NUMBER, ALWAYS);
	table_column(t, "share", COLUMN_NUMBER, ALWAYS);
	if (json_is_true(json_object_get(answer, "inclusive")))
		table_column(t, "self", COLUMN_NUMBER, NEED_MODULE);
	table_column(t, "seconds", COLUMN_NUMBER, NEED_SECONDS);
	table_column(t, "kernel", COLUMN_NUMBER, NEED_KERNEL);
	table_column(t, "windows", COLUMN_NUMBER, NEED_WINDOWS);
	for (guint m = 0; m < metrics->len; m++) {
		const char *name = metrics->pdata[m];
		const char *unit = text_at(
			json_object_get(json_object_get(answer, "definitions"), name), "unit");
		g_autofree char *title = g_strconcat(name, *unit ? ", " : "", unit, NULL);

		table_column(t, title, COLUMN_NUMBER, m ? NEED_LATER_METRIC : NEED_FIRST_METRIC);
	}
}

/* The first key for which some row has a source file, or NULL. */
static const char *key_with_source(const json_t *rows, const GPtrArray *keys)
{
	const json_t *row;
	size_t i;

	for (guint k = 0; k < keys->len; k++) {
		json_array_foreach(rows, i, row) {
			if (*text_at(report_source(row, keys->pdata[k]), "file"))
				return keys->pdata[k];
		}
	}
	return NULL;
}

static void add_source(struct table *t, const json_t *source)
{
	const char *file = text_at(source, "file"), *slash = strrchr(file, '/');

	if (*file)
		table_cell(t, "%s:%.0f", slash ? slash + 1 : file, number_at(source, "line"));
	else
		table_cell(t, "-");
}

static void add_figure(struct table *t, const json_t *figure)
{
	if (has_value(figure))
		table_cell(t, "%s%s%s%s%s%s [%s, %s]", is_disputed(figure) ? "!" : "",
			   report_is_mixed(figure) ? "^" : "", is_partial(figure) ? "*" : "",
			   is_blurred(figure) ? "~" : "", is_from_events(figure) ? "e " : "",
			   format_number(number_at(figure, "value")).text,
			   format_number(number_at(figure, "low")).text,
			   format_number(number_at(figure, "high")).text);
	else
		table_cell(t, "-");
}

static void add_row(struct table *t, const json_t *row, const GPtrArray *keys,
		    const GPtrArray *metrics)
{
	for (guint k = 0; k < keys->len; k++) {
		g_autofree char *text = report_key_text(json_object_get(row, keys->pdata[k]));

		table_cell(t, "%s", text ? text : "-");
	}
	if (json_object_get(row, WEIGHT_COUNT))
		add_figure(t, json_object_get(row, WEIGHT_COUNT));
	table_cell(t, "%.1f%%", 100 * number_at(row, "share"));
	if (json_object_get(row, SELF_SHARE))
		table_cell(t, "%.1f%%", 100 * number_at(row, SELF_SHARE));
	table_cell(t, "%.2f", number_at(row, "cpu_seconds"));
	if (json_is_number(json_object_get(row, "kernel_share")))
		table_cell(t, "%.0f%%", 100 * number_at(row, "kernel_share"));
	else
		table_cell(t, "-");
	table_cell(t, "%.0f", number_at(row, "windows"));
	for (guint m = 0; m < metrics->len; m++)
		add_figure(t, report_figure(row, metrics->pdata[m]));
}

/* "name 3, other 1" for the counts that are not zero, and their sum. */
static char *list_counts(json_t *counts, double *sum)
{
	GString *list = g_string_new(NULL);
	const char *name;
	json_t *count;

	*sum = 0;
	json_object_foreach(counts, name, count) {
		if (json_number_value(count) > 0)
			g_string_append_printf(list, "%s%s %.0f", list->len ? ", " : "", name,
					       json_number_value(count));
		*sum += json_number_value(count);
	}
	return g_string_free(list, FALSE);
}

static void explain_events(json_t *events, const struct view *view)
{
	g_autoptr(GString) list = g_string_new(NULL);
	const char *name;
	json_t *count;

	json_object_foreach(events, name, count) {
		g_autofree char *precision = report_key_text(json_object_get(count, "precision"));

		if (has_value(count))
			g_string_append_printf(list, "%s%.0f for %s %s (%s)", list->len ? ", " : "",
					       number_at(count, "samples"),
					       format_number(number_at(count, "value")).text, name,
					       precision);
		if (is_partial(count))
			g_string_append_printf(list, " in the %.0f%% of the time that has them",
					       floor(100 * number_at(count, "coverage")));
	}
	if (list->len)
		wrap_text(view->out, view->width, 2, "Event samples: %s.", list->str);
}

static void explain_totals(json_t *answer, const struct view *view)
{
	json_t *windows = json_object_get(answer, "windows");
	double rejected, lost, shown = (double)json_array_size(json_object_get(answer, "rows"));
	double cut = number_at(answer, "cut_stacks") / number_at(answer, "samples");
	g_autofree char *reasons = list_counts(json_object_get(windows, "rejected"), &rejected);
	g_autofree char *losses = list_counts(json_object_get(answer, "losses"), &lost);

	if (shown < number_at(answer, "total_rows"))
		wrap_text(view->out, view->width, 2, "%.0f of %.0f rows; --limit 0 shows all.",
			  shown, number_at(answer, "total_rows"));
	wrap_text(
		view->out, view->width, 2,
		"%.0f samples, %.2f CPU seconds. Windows: %.0f kept, %.0f crossed, %.0f rejected%s%s%s.",
		number_at(answer, "samples"), number_at(answer, "cpu_seconds"),
		number_at(windows, "kept"), number_at(windows, "crossed"), rejected,
		*reasons ? " (" : "", reasons, *reasons ? ")" : "");
	explain_events(json_object_get(answer, "events"), view);
	if (*text_at(answer, "focus"))
		wrap_text(view->out, view->width, 2,
			  "Shares are of the stacks through %s; %.0f other samples are left out.",
			  text_at(answer, "focus"), number_at(answer, "unfocused_samples"));
	if (lost > 0)
		wrap_text(view->out, view->width, 2, "Losses: %s.", losses);
	if (cut > CUT_STACKS_NOTED)
		wrap_text(
			view->out, view->width, 2,
			"%.1f%% of the stacks are cut: they lack their outer callers, and start at [cut].",
			100 * cut);
	if (json_object_get(answer, "more_metrics"))
		wrap_text(view->out, view->width, 2,
			  "Some metrics are left out; select fewer hosts or less time.");
}

static void explain_marks(const json_t *rows, const GPtrArray *metrics, const struct view *view)
{
	bool blurred = false, partial = false, mixed = false, events = false;
	const json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		partial |= is_partial(json_object_get(row, WEIGHT_COUNT));
	for (guint m = 0; m < metrics->len; m++) {
		blurred |= any_row(rows, metrics->pdata[m], is_blurred);
		partial |= any_row(rows, metrics->pdata[m], is_partial);
		events |= any_row(rows, metrics->pdata[m], is_from_events);
		mixed |= any_row(rows, metrics->pdata[m], report_is_mixed);
	}
	if (metrics->len)
		wrap_text(view->out, view->width, 2, "[ ] 95%% interval.");
	if (events)
		wrap_text(view->out, view->width, 2,
			  "e from event samples; the others are from windows.");
	if (blurred)
		wrap_text(view->out, view->width, 2,
			  "~ blurred: windows do not isolate it, so the figure is only a hint.");
	if (mixed)
		wrap_text(view->out, view->width, 2, "^ " REPORT_MIXED ".");
	if (partial)
		wrap_text(
			view->out, view->width, 2,
			"* from only part of its time: the rest was just after a wake-up, or without the counters.");
}

static void explain_disputes(const json_t *rows, const GPtrArray *keys, const GPtrArray *metrics,
			     const struct view *view)
{
	const json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		g_autofree char *name = report_key_text(json_object_get(row, keys->pdata[0]));

		for (guint m = 0; m < metrics->len; m++) {
			const json_t *figure = report_figure(row, metrics->pdata[m]);
			const json_t *other = json_object_get(figure, "cross_check");

			if (is_disputed(figure))
				wrap_text(
					view->out, view->width, 2,
					"! the estimators disagree on %s of %s: %s give %s [%s, %s].",
					(char *)metrics->pdata[m], name ? name : "-",
					text_at(other, "estimator"),
					format_number(number_at(other, "value")).text,
					format_number(number_at(other, "low")).text,
					format_number(number_at(other, "high")).text);
		}
	}
}

/* One line for each reason in this field of a figure, with the metrics that it applies to. */
static void explain_lacks(const json_t *rows, const GPtrArray *metrics, const char *field,
			  const char *lead, const struct view *view)
{
	json_auto_t *by_reason = json_object();
	const char *reason;
	json_t *item;
	size_t i;

	for (guint m = 0; m < metrics->len; m++) {
		json_auto_t *seen = json_object();

		json_array_foreach(rows, i, item) {
			reason = text_at(report_figure(item, metrics->pdata[m]), field);
			if (!*reason || json_object_get(seen, reason))
				continue;
			json_object_set_new(seen, reason, json_true());

			const char *others = text_at(by_reason, reason);
			json_object_set_new(by_reason, reason,
					    json_sprintf("%s%s%s", others, *others ? ", " : "",
							 (char *)metrics->pdata[m]));
		}
	}
	json_object_foreach(by_reason, reason, item)
		wrap_text(view->out, view->width, 2, "%s %s: %s%s", lead, text_of(item), reason,
			  g_str_has_suffix(reason, "?") ? "" : ".");
}

void report_explain_latencies(const char *metric, const json_t *notes, const struct view *view)
{
	for (size_t i = 0; i < json_array_size(notes); i++) {
		g_autofree char *text = latency_explain(json_array_get(notes, i));

		if (text)
			wrap_text(view->out, view->width, 2, "In %s, %s.", metric, text);
	}
}

void report_render_table(json_t *answer, const struct view *view)
{
	const json_t *rows = json_object_get(answer, "rows"), *row;
	g_autoptr(GPtrArray) keys = report_keys(answer);
	g_autoptr(GPtrArray) all = report_metrics(answer);
	g_autoptr(GPtrArray) metrics = g_ptr_array_new();
	g_autoptr(Table) t = table_new();
	const char *located = key_with_source(rows, keys);
	size_t i;

	if (report_is_empty(answer))
		return;
	for (guint m = 0; m < all->len; m++) {
		/* The one that the rows are sorted by comes first, and so stays longest. */
		bool sorts = strcmp(all->pdata[m], text_at(answer, "sort")) == 0;

		if (any_row(rows, all->pdata[m], has_value))
			g_ptr_array_insert(metrics, sorts ? 0 : -1, all->pdata[m]);
	}
	add_columns(t, answer, keys, metrics);
	if (located)
		table_column(t, "source", COLUMN_TEXT, NEED_SOURCE);
	json_array_foreach(rows, i, row) {
		add_row(t, row, keys, metrics);
		if (located)
			add_source(t, report_source(row, located));
	}
	table_render(t, view->width, view->out);
	g_string_append_c(view->out, '\n');
	explain_totals(answer, view);
	explain_marks(rows, metrics, view);
	explain_disputes(rows, keys, metrics, view);
	for (guint m = 0; m < metrics->len; m++)
		report_explain_latencies(
			metrics->pdata[m],
			json_object_get(json_object_get(json_object_get(answer, "definitions"),
							metrics->pdata[m]),
					"latencies"),
			view);
	explain_lacks(rows, all, "reason", "- no", view);
	explain_lacks(rows, all, "no_events", "Event samples give no", view);
	if (report_has_exact(answer))
		report_render_exact(answer, view);
}
