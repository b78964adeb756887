/* saccade diff */
#include <string.h>

#include "base/fields.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/csv.h"
#include "cli/query_command.h"
#include "cli/table.h"
#include "collector/query/query.h"

static const char *const sides[] = { "before", "after" };

static json_t *of_side(const json_t *row, const char *field, int side)
{
	g_autofree char *key = g_strconcat(field, "_", sides[side], NULL);

	return json_object_get(row, key);
}

static struct words percent(const json_t *change)
{
	struct words out = { "+inf" };

	if (json_is_number(change))
		g_snprintf(out.text, sizeof(out.text), "%+.0f%%", 100 * json_number_value(change));
	return out;
}

static char *change_text(const json_t *change)
{
	if (!has_number(change, "value"))
		return g_strdup("-");
	return g_strdup_printf("%s [%s, %s]", percent(json_object_get(change, "value")).text,
			       percent(json_object_get(change, "low")).text,
			       percent(json_object_get(change, "high")).text);
}

static struct words number_text(const json_t *value)
{
	return json_is_number(value) ? format_number(json_number_value(value))
				     : (struct words){ "-" };
}

static const json_t *figure_in(const json_t *row, int side, const char *metric)
{
	return json_object_get(of_side(row, "metrics", side), metric);
}

static const char *blur_mark(const json_t *figure)
{
	return json_is_true(json_object_get(figure, "blurred")) ? "~" : "";
}

/* Those that some row has on both sides. */
static GPtrArray *find_metrics(const json_t *answer)
{
	GPtrArray *metrics = g_ptr_array_new();
	const json_t *name, *row;
	size_t m, i;

	json_array_foreach(json_object_get(answer, "metrics"), m, name) {
		json_array_foreach(json_object_get(answer, "rows"), i, row) {
			if (has_number(figure_in(row, 0, text_of(name)), "value") &&
			    has_number(figure_in(row, 1, text_of(name)), "value")) {
				g_ptr_array_add(metrics, (void *)text_of(name));
				break;
			}
		}
	}
	return metrics;
}

static bool is(const json_t *answer, const char *key, const char *value)
{
	return strcmp(text_at(answer, key), value) == 0;
}

static void add_cost(struct table *t, const json_t *answer, const json_t *row, int side)
{
	const json_t *whole = json_object_get(answer, sides[side]);
	double share = json_number_value(of_side(row, "share", side));

	if (is(answer, "per", "share"))
		table_cell(t, "%.1f%%", 100 * share);
	else if (is(answer, "per", "request"))
		table_cell(t, "%s",
			   format_duration(1e9 * share * number_at(whole, "cpu_seconds") /
					   number_at(whole, "work"))
				   .text);
	else
		table_cell(t, "%s", number_text(of_side(row, "cores", side)).text);
}

/* Returns whether a figure is blurred. */
static bool add_row(struct table *t, const json_t *answer, const json_t *row,
		    const GPtrArray *metrics)
{
	g_autofree char *change = change_text(json_object_get(row, "change"));
	bool blurred = false;

	table_cell(t, "%s", text_at(row, "function"));
	table_cell(t, "%s", text_at(row, "module"));
	table_cell(t, "%s%s", json_is_true(json_object_get(row, "regression")) ? "! " : "",
		   text_at(row, "verdict"));
	add_cost(t, answer, row, 0);
	add_cost(t, answer, row, 1);
	table_cell(t, "%s", change);
	for (guint m = 0; m < metrics->len; m++) {
		const json_t *before = figure_in(row, 0, metrics->pdata[m]);
		const json_t *after = figure_in(row, 1, metrics->pdata[m]);

		table_cell(t, "%s%s > %s%s", blur_mark(before),
			   number_text(json_object_get(before, "value")).text, blur_mark(after),
			   number_text(json_object_get(after, "value")).text);
		blurred |= *blur_mark(before) || *blur_mark(after);
	}
	return blurred;
}

static void explain_side(const json_t *side, const char *title, const struct view *view)
{
	g_autoptr(GString) labels = g_string_new(NULL);
	const json_t *label;
	size_t i;

	json_array_foreach(json_object_get(side, "labels"), i, label)
		g_string_append_printf(labels, "%s, ", text_of(label));
	wrap_text(view->out, view->width, 2, "%s: %s%.0f samples, %s cores, %s to %s.", title,
		  labels->str, number_at(side, "samples"),
		  number_text(json_object_get(side, "cores")).text, text_at(side, "since"),
		  text_at(side, "until"));
}

static const char *basis_text(const json_t *answer)
{
	if (!is(answer, "per", "time"))
		return is(answer, "per", "share") ? "per share of the selection" : "per request";
	return json_is_true(json_object_get(answer, "per_host"))
		       ? "per unit of time and host; the table has all hosts' cores"
		       : "per unit of time, in cores";
}

static void explain(const json_t *answer, const struct view *view)
{
	const json_t *whole = json_object_get(answer, "change"), *note;
	g_autofree char *change = change_text(whole);
	double shown = (double)json_array_size(json_object_get(answer, "rows"));
	size_t i;

	if (shown < number_at(answer, "total_rows"))
		wrap_text(view->out, view->width, 2, "%.0f of %.0f rows; --limit 0 shows all.",
			  shown, number_at(answer, "total_rows"));
	explain_side(json_object_get(answer, "before"), "Before", view);
	explain_side(json_object_get(answer, "after"), "After", view);
	wrap_text(view->out, view->width, 2,
		  "Compared %s. [ ] 95%% intervals that hold for all %.0f tests together.",
		  basis_text(answer), number_at(answer, "tests"));
	if (has_number(whole, "value") && !is(answer, "per", "share"))
		wrap_text(view->out, view->width, 2, "The whole: %s.", change);
	json_array_foreach(json_object_get(answer, "notes"), i, note)
		wrap_text(view->out, view->width, 2, "%s", text_of(note));
	if (!is(answer, "result", "too_little_data"))
		wrap_text(view->out, view->width, 2, "%s of over %g%%.",
			  is(answer, "result", "regression") ? "! A regression" : "No regression",
			  100 * number_at(answer, "threshold"));
}

static void render_table(json_t *answer, const struct view *view)
{
	const json_t *rows = json_object_get(answer, "rows"), *row;
	g_autoptr(GPtrArray) metrics = find_metrics(answer);
	g_autoptr(Table) t = table_new();
	bool blurred = false;
	size_t i;

	table_column(t, "function", COLUMN_TEXT, 0);
	table_column(t, "module", COLUMN_TEXT, 2);
	table_column(t, "verdict", COLUMN_NUMBER, 0);
	table_column(t, "before", COLUMN_NUMBER, 4);
	table_column(t, "after", COLUMN_NUMBER, 4);
	table_column(t, "change", COLUMN_NUMBER, 0);
	for (guint m = 0; m < metrics->len; m++)
		table_column(t, metrics->pdata[m], COLUMN_NUMBER, m ? 1 : 3);
	json_array_foreach(rows, i, row)
		blurred |= add_row(t, answer, row, metrics);
	if (json_array_size(rows) > 0) {
		table_render(t, view->width, view->out);
		g_string_append_c(view->out, '\n');
	}
	if (blurred)
		wrap_text(view->out, view->width, 2, "~ blurred: the figure is only a hint.");
	explain(answer, view);
}

static void render_csv(json_t *answer, const struct view *view)
{
	json_t *rows = json_object_get(answer, "rows"), *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		json_t *change = json_object_get(row, "change");

		json_object_set(row, "per", json_object_get(answer, "per"));
		json_object_set(row, "change_low", json_object_get(change, "low"));
		json_object_set(row, "change_high", json_object_get(change, "high"));
		json_object_set(row, "change", json_object_get(change, "value"));
	}
	csv_objects(view->out, rows,
		    (const char *[]){ "function", "module", "verdict", "regression", "per",
				      "change", "change_low", "change_high", "cores_before",
				      "cores_after", "share_before", "share_after",
				      "samples_before", "samples_after", NULL });
}

static enum status conclude(const json_t *answer)
{
	if (!is(answer, "result", "too_little_data"))
		return is(answer, "result", "regression") ? STATUS_REGRESSION : STATUS_DONE;
	log_info("too little data to say: %s", text_at(answer, "reason"));
	return STATUS_NO_DATA;
}

int diff_main(int argc, char **argv)
{
	static const struct query_command command = {
		"diff",
		"Says which functions cost more or less than before, and why. It compares two "
		"recordings,\nor two ranges or sets of labels in one source. The status is 3 for a "
		"regression, and 4\nif there is too little data to say.",
		diff_flags,
		{ { "table", render_table, query_limit_rows }, { "csv", render_csv, NULL } },
		.shows_names = true,
		.compares = true,
		.conclude = conclude,
	};

	return query_command_run(&command, argc, argv);
}
