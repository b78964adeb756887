#include "cli/top_view.h"

#include <string.h>

#include "base/fields.h"
#include "cli/report.h"
#include "cli/table.h"

#define FEWEST_ROWS 8

static const char *const groupings[] = { "function", "service,function", "service",
					 "leaf",     "module",           "host" };

static const char *next_grouping(const char *by)
{
	for (size_t i = 0; i + 1 < G_N_ELEMENTS(groupings); i++)
		if (strcmp(groupings[i], by) == 0)
			return groupings[i + 1];
	return *groupings;
}

static bool has_values(const json_t *answer, const char *metric)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(answer, "rows"), i, row) {
		if (has_number(report_figure(row, metric), "value"))
			return true;
	}
	return false;
}

/* The metrics that can be measured, in turn, and then the share again. */
static char *next_sort(const struct top_view *v)
{
	g_autoptr(GPtrArray) metrics = report_metrics(v->answer);
	bool is_past = !v->sort;

	for (guint i = 0; i < metrics->len; i++) {
		if (is_past && has_values(v->answer, metrics->pdata[i]))
			return g_strdup(metrics->pdata[i]);
		is_past |= g_strcmp0(metrics->pdata[i], v->sort) == 0;
	}
	return NULL;
}

bool top_view_press(struct top_view *v, char key)
{
	g_autofree char *sort = NULL;

	switch (key) {
	case 'b':
		v->by = next_grouping(v->by);
		return true;
	case 's':
		sort = v->sort;
		v->sort = next_sort(v);
		return true;
	case 'i':
		v->inclusive = !v->inclusive;
		return true;
	case 'p':
	case ' ':
		v->paused = !v->paused;
		return !v->paused;
	default:
		return false;
	}
}

void top_view_ask(const struct top_view *v, GArray *params)
{
	struct param own[] = {
		{ "by", v->by },
		{ "sort", v->sort ? v->sort : "share" },
		{ "inclusive", v->inclusive ? "true" : "false" },
	};

	g_array_append_vals(params, own, G_N_ELEMENTS(own));
}

static size_t count_lines(const char *text)
{
	size_t lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

/* The notes explain the marks, so rows give way to them, but not all. */
static void render_rows(json_t *answer, size_t height, const struct view *view)
{
	json_auto_t *shown = json_copy(answer);
	json_t *rows = json_copy(json_object_get(answer, "rows"));
	size_t start = view->out->len;

	json_object_set_new(shown, "rows", rows);
	json_object_del(shown, "total_rows");
	for (;;) {
		report_render_table(shown, view);

		size_t lines = count_lines(view->out->str);

		if (!height || lines <= height || json_array_size(rows) <= FEWEST_ROWS)
			return;
		for (; lines > height && json_array_size(rows) > FEWEST_ROWS; lines--)
			json_array_remove(rows, json_array_size(rows) - 1);
		g_string_truncate(view->out, start);
	}
}

void top_view_render(const struct top_view *v, size_t height, const struct view *view)
{
	wrap_text(view->out, view->width, 2, "%s%s%.19s%s, sorted by %s%s%s", v->title,
		  v->answer ? " at " : "", text_at(v->answer, "until"), v->answer ? "Z" : "",
		  v->sort ? v->sort : "share", v->inclusive ? ", with callees" : "",
		  v->paused ? " (paused)" : "");
	if (height)
		wrap_text(view->out, view->width, 2, TOP_KEYS);
	if (v->trouble)
		wrap_text(view->out, view->width, 2, "Not up to date: %s", v->trouble);
	g_string_append_c(view->out, '\n');
	if (json_array_size(json_object_get(v->answer, "rows")))
		render_rows(v->answer, height, view);
	else
		wrap_text(view->out, view->width, 2, "%s",
			  v->answer ? "No samples match; saccade labels lists what there is."
				    : "Waiting for samples.");
}

void top_view_clear(struct top_view *v)
{
	g_free(v->sort);
	g_free(v->trouble);
	json_decref(v->answer);
}
