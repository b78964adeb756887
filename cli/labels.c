/* saccade labels */
#include "base/fields.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/csv.h"
#include "cli/query_command.h"
#include "cli/table.h"

static void render_table(json_t *answer, const struct view *view)
{
	g_autoptr(Table) t = table_new();
	json_t *labels = json_object_get(answer, "labels"), *values, *value;
	const char *name;
	size_t i;

	if (json_object_size(labels) == 0) {
		log_info("no batches in the selection");
		return;
	}
	table_column(t, "label", COLUMN_TEXT, 0);
	table_column(t, "value", COLUMN_TEXT, 0);
	json_object_foreach(labels, name, values) {
		json_array_foreach(values, i, value) {
			table_cell(t, "%s", name);
			table_cell(t, "%s", text_of(value));
		}
	}
	table_render(t, view->width, view->out);
}

static void render_csv(json_t *answer, const struct view *view)
{
	json_t *values, *value;
	const char *name;
	size_t i;

	g_string_append(view->out, "label,value\n");
	json_object_foreach(json_object_get(answer, "labels"), name, values) {
		json_array_foreach(values, i, value) {
			csv_text(view->out, name);
			csv_value(view->out, value);
			csv_end_row(view->out);
		}
	}
}

int labels_main(int argc, char **argv)
{
	static const struct query_command command = {
		"labels",
		"Lists the labels that --by and --label can use, and their values.",
		NULL,
		{ { "table", render_table, NULL }, { "csv", render_csv, NULL } },
	};

	return query_command_run(&command, argc, argv);
}
