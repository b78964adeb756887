/* A report's exact totals, in a table of their own below the estimates, and in CSV. */
#include "base/fields.h"
#include "cli/csv.h"
#include "cli/report.h"
#include "cli/table.h"
#include "collector/query/query.h"

static const char *const parts[] = { "metrics", "events" };
static const char *const stalls[] = { "throttled_seconds", "pressure_seconds", "steal_share" };

static json_t *exact_of(const json_t *row)
{
	return json_object_get(row, EXACT_FIELD);
}

/* A new object, whose keys are the names that any row has in this part. */
static json_t *names_in(const json_t *answer, const char *part)
{
	json_t *names = json_object(), *row;
	size_t i;

	json_array_foreach(json_object_get(answer, "rows"), i, row)
		json_object_update_missing(names, json_object_get(exact_of(row), part));
	return names;
}

bool report_has_exact(const json_t *answer)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(answer, "rows"), i, row) {
		if (exact_of(row))
			return true;
	}
	return false;
}

static bool is_partial(const json_t *figure)
{
	return json_object_get(figure, "coverage") ||
	       (has_number(figure, "running") && number_at(figure, "running") < 1);
}

static bool add_figure(struct table *t, const json_t *figure, double scale, const char *unit)
{
	if (json_is_integer(json_object_get(figure, "value")))
		table_cell(t, "%s%.0f", is_partial(figure) ? "*" : "", number_at(figure, "value"));
	else if (has_number(figure, "value"))
		table_cell(t, "%s%s%s", is_partial(figure) ? "*" : "",
			   format_number(scale * number_at(figure, "value")).text, unit);
	else
		table_cell(t, "-");
	return is_partial(figure);
}

/* Returns whether a figure is partial. */
static bool add_row(struct table *t, const json_t *row, const GPtrArray *keys, json_t *const *names)
{
	const json_t *exact = exact_of(row);
	bool partial = *text_at(exact, "short");
	const char *name;
	json_t *unused;

	for (guint k = 0; k < keys->len; k++)
		table_cell(t, "%s",
			   *text_at(row, keys->pdata[k]) ? text_at(row, keys->pdata[k]) : "-");
	table_cell(t, "%s%.3f", partial ? "*" : "", number_at(exact, "cpu_seconds"));
	partial |= add_figure(t, json_object_get(exact, "throttled_seconds"), 1, " s");
	partial |= add_figure(t, json_object_get(exact, "pressure_seconds"), 1, " s");
	add_figure(t, json_object_get(exact, "steal_share"), 100, "%");
	for (size_t p = 0; p < G_N_ELEMENTS(parts); p++) {
		json_object_foreach(names[p], name, unused)
			partial |= add_figure(
				t, json_object_get(json_object_get(exact, parts[p]), name), 1, "");
	}
	return partial;
}

void report_render_exact(json_t *answer, const struct view *view)
{
	json_auto_t *metrics = names_in(answer, parts[0]), *events = names_in(answer, parts[1]);
	json_auto_t *reasons = json_object();
	g_autoptr(GPtrArray) keys = report_keys(answer);
	g_autoptr(Table) t = table_new();
	bool partial = false;
	const char *name;
	json_t *item;
	size_t i;

	for (guint k = 0; k < keys->len; k++)
		table_column(t, keys->pdata[k], COLUMN_TEXT, 0);
	table_column(t, "seconds", COLUMN_NUMBER, 0);
	table_column(t, "throttled", COLUMN_NUMBER, 4);
	table_column(t, "pressure", COLUMN_NUMBER, 2);
	table_column(t, "steal", COLUMN_NUMBER, 2);
	json_object_foreach(metrics, name, item)
		table_column(t, name, COLUMN_NUMBER, 3);
	json_object_foreach(events, name, item)
		table_column(t, name, COLUMN_NUMBER, 1);
	json_array_foreach(json_object_get(answer, "rows"), i, item) {
		if (exact_of(item))
			partial |= add_row(t, item, keys, (json_t *[]){ metrics, events });
		if (*text_at(exact_of(item), "short"))
			json_object_set_new(reasons, text_at(exact_of(item), "short"), json_true());
	}
	g_string_append(view->out, "\nExact totals:\n");
	table_render(t, view->width, view->out);
	if (partial)
		wrap_text(view->out, view->width, 2, "* from only part of its time.");
	json_object_foreach(reasons, name, item)
		wrap_text(view->out, view->width, 2, "Totals may be short: %s.", name);
}

static void put_cell(GString *out, const json_t *row, const char *name, const json_t *value)
{
	g_autofree char *title = g_strconcat("exact:", name, NULL);

	if (row)
		csv_value(out, value);
	else
		csv_text(out, title);
}

static void put_figure(GString *out, const json_t *row, const char *name, const json_t *figure)
{
	g_autofree char *coverage = g_strconcat(name, ":coverage", NULL);

	put_cell(out, row, name, json_object_get(figure, "value"));
	put_cell(out, row, coverage, json_object_get(figure, "coverage"));
}

json_t *report_exact_columns(const json_t *answer)
{
	return report_has_exact(answer)
		       ? json_pack("[o o]", names_in(answer, parts[0]), names_in(answer, parts[1]))
		       : NULL;
}

void report_csv_exact(GString *out, const json_t *columns, const json_t *row)
{
	const json_t *exact = exact_of(row);
	const char *name;
	json_t *unused;

	if (!columns)
		return;
	put_cell(out, row, "cpu_seconds", json_object_get(exact, "cpu_seconds"));
	put_cell(out, row, "short", json_object_get(exact, "short"));
	for (size_t s = 0; s < G_N_ELEMENTS(stalls); s++)
		put_figure(out, row, stalls[s], json_object_get(exact, stalls[s]));
	for (size_t p = 0; p < G_N_ELEMENTS(parts); p++) {
		json_object_foreach(json_array_get(columns, p), name, unused)
			put_figure(out, row, name,
				   json_object_get(json_object_get(exact, parts[p]), name));
	}
}
