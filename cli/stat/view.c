#include "cli/stat/view.h"

#include "base/fields.h"
#include "cli/csv.h"
#include "cli/report.h"
#include "cli/table.h"
#include "metrics/latency.h"

static void render_json(json_t *line, const struct view *view)
{
	g_autofree char *text = json_dumps(line, JSON_REAL_PRECISION(12));

	g_string_append_printf(view->out, "%s\n", text);
}

static const char *const line_fields[] = { "time", "elapsed", "seconds", "mode", "cgroup" };
static const char *const figure_fields[] = {
	"value", "unit", "running", "total", "reason", "short"
};

static void begin_csv(GString *out)
{
	for (size_t i = 0; i < G_N_ELEMENTS(line_fields); i++)
		csv_text(out, line_fields[i]);
	csv_text(out, "kind");
	csv_text(out, "name");
	for (size_t i = 0; i < G_N_ELEMENTS(figure_fields); i++)
		csv_text(out, figure_fields[i]);
	csv_text(out, "latencies");
	csv_end_row(out);
}

static void csv_latencies(GString *out, const json_t *notes)
{
	g_autoptr(GString) all = g_string_new(NULL);

	for (size_t i = 0; i < json_array_size(notes); i++) {
		g_autofree char *text = latency_explain(json_array_get(notes, i));

		if (text)
			g_string_append_printf(all, "%s%s", all->len ? "; " : "", text);
	}
	csv_text(out, all->str);
}

static void csv_figures(GString *out, const json_t *line, const char *kind, json_t *figures)
{
	const char *name;
	json_t *figure;

	json_object_foreach(figures, name, figure) {
		for (size_t i = 0; i < G_N_ELEMENTS(line_fields); i++)
			csv_value(out, json_object_get(line, line_fields[i]));
		csv_text(out, kind);
		csv_text(out, name);
		for (size_t i = 0; i < G_N_ELEMENTS(figure_fields); i++)
			csv_value(out, json_object_get(figure, figure_fields[i]));
		csv_latencies(out, json_object_get(figure, "latencies"));
		csv_end_row(out);
	}
}

static void render_csv(json_t *line, const struct view *view)
{
	csv_figures(view->out, line, "event", json_object_get(line, "events"));
	csv_figures(view->out, line, "metric", json_object_get(line, "metrics"));
}

static char *with_commas(json_int_t count)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%" JSON_INTEGER_FORMAT, count);
	for (gssize at = (gssize)text->len - 3; at > 0; at -= 3)
		g_string_insert_c(text, at, ',');
	return g_string_free(text, FALSE);
}

static void add_figures(struct table *t, json_t *figures)
{
	const char *name;
	json_t *figure;

	json_object_foreach(figures, name, figure) {
		const json_t *value = json_object_get(figure, "value");
		const char *mark = *text_at(figure, "short") ? "*" : "",
			   *unit = text_at(figure, "unit");
		g_autofree char *count = with_commas(json_integer_value(value));

		if (json_is_null(value))
			continue;
		table_cell(t, "%s", name);
		if (json_is_integer(value) && *unit)
			table_cell(t, "%s%.3f ms", mark, json_number_value(value) / 1e6);
		else if (json_is_integer(value))
			table_cell(t, "%s%s", mark, count);
		else
			table_cell(t, "%s%s%s%s", mark,
				   format_number(json_number_value(value)).text, *unit ? " " : "",
				   unit);
		table_cell(t, "%.0f%%", floor(100 * number_at(figure, "running")));
	}
}

/* One line for each text in this field, with the names that have it. */
static void explain(json_t *line, const char *field, const char *lead, const struct view *view)
{
	json_auto_t *all = json_copy(json_object_get(line, "events")), *by_text = json_object();
	const char *name;
	json_t *item;

	json_object_update(all, json_object_get(line, "metrics"));
	json_object_foreach(all, name, item) {
		const char *text = text_at(item, field), *others = text_at(by_text, text);

		if (*text)
			json_object_set_new(
				by_text, text,
				json_sprintf("%s%s%s", others, *others ? ", " : "", name));
	}
	json_object_foreach(by_text, name, item)
		wrap_text(view->out, view->width, 2, "%s %s: %s.", lead, text_of(item), name);
}

/* What holds for every interval is said once, with the whole. */
static void render_table(json_t *line, const struct view *view)
{
	const char *cgroup = text_at(line, "cgroup"), *name;
	g_autoptr(Table) t = table_new();
	json_t *figure;

	if (flag_at(line, "whole"))
		wrap_text(view->out, view->width, 2,
			  "%s%sIn all, %.3f s, from %s counters:", cgroup, *cgroup ? ": " : "",
			  number_at(line, "seconds"), text_at(line, "mode"));
	else
		wrap_text(view->out, view->width, 2, "%s%s%.3f to %.3f s:", cgroup,
			  *cgroup ? ": " : "",
			  fmax(number_at(line, "elapsed") - number_at(line, "seconds"), 0),
			  number_at(line, "elapsed"));
	table_column(t, "name", COLUMN_TEXT, 0);
	table_column(t, "value", COLUMN_NUMBER, 0);
	table_column(t, "counted", COLUMN_NUMBER, 0);
	add_figures(t, json_object_get(line, "events"));
	add_figures(t, json_object_get(line, "metrics"));
	table_render(t, view->width, view->out);
	g_string_append_c(view->out, '\n');
	if (!flag_at(line, "whole"))
		return;
	explain(line, "short", "* may be short, in", view);
	explain(line, "reason", "No", view);
	json_object_foreach(json_object_get(line, "metrics"), name, figure)
		report_explain_latencies(name, json_object_get(figure, "latencies"), view);
	if (*text_at(line, "mode_reason"))
		wrap_text(view->out, view->width, 2, "The counters are plain: %s.",
			  text_at(line, "mode_reason"));
}

const struct stat_format stat_formats[] = {
	{ "table", NULL, render_table, true },
	{ "json", NULL, render_json },
	{ "csv", begin_csv, render_csv },
	{ 0 },
};
