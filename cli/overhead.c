/* saccade overhead */
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/csv.h"
#include "cli/fields.h"
#include "cli/query_command.h"
#include "cli/table.h"

static void render_table(json_t *answer, const struct view *view)
{
	g_autoptr(Table) t = table_new();
	g_autofree char *bytes = g_format_size((guint64)number_at(answer, "bytes"));
	const json_t *record;
	size_t i;

	if (*text_at(answer, "reason")) {
		log_info("%s", text_at(answer, "reason"));
		return;
	}
	table_column(t, "kind", COLUMN_TEXT, 0);
	table_column(t, "cpu", COLUMN_NUMBER, 0);
	table_column(t, "count", COLUMN_NUMBER, 1);
	table_column(t, "time", COLUMN_NUMBER, 2);
	table_column(t, "share", COLUMN_NUMBER, 0);
	table_column(t, "method", COLUMN_TEXT, 3);
	json_array_foreach(json_object_get(answer, "records"), i, record) {
		table_cell(t, "%s", text_at(record, "kind"));
		if (json_is_number(json_object_get(record, "cpu")))
			table_cell(t, "%.0f", number_at(record, "cpu"));
		else
			table_cell(t, "-");
		table_cell(t, "%.0f", number_at(record, "count"));
		table_cell(t, "%s", format_duration(number_at(record, "time_ns")).text);
		table_cell(t, "%.3f%%", number_at(record, "percent"));
		table_cell(t, "%s", text_at(record, "method"));
	}
	table_render(t, view->width, view->out);
	g_string_append_c(view->out, '\n');
	wrap_text(
		view->out, view->width, 2,
		"In all %.3f%% of %.1f seconds of CPU capacity. %.0f batches, %s, %.0f samples, %.0f lost.",
		number_at(answer, "total_percent"), number_at(answer, "capacity_seconds"),
		number_at(answer, "batches"), bytes, number_at(answer, "samples"),
		number_at(answer, "lost"));
}

static void render_csv(json_t *answer, const struct view *view)
{
	csv_objects(
		view->out, json_object_get(answer, "records"),
		(const char *[]){ "kind", "cpu", "count", "time_ns", "percent", "method", NULL });
}

int overhead_main(int argc, char **argv)
{
	static const struct query_command command = {
		"overhead",
		"Shows what profiling cost, as a share of the hosts' whole CPU capacity.",
		NULL,
		{ { "table", render_table, NULL }, { "csv", render_csv, NULL } },
	};

	return query_command_run(&command, argc, argv);
}
