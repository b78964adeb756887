/* saccade overhead */
#include "cli/overhead.h"

#include "base/fields.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/csv.h"
#include "cli/table.h"
#include "collector/query/query.h"

#define STEPS_SHOWN 10

static const char *const record_fields[] = { "kind",    "cpu",    "count", "time_ns",
					     "percent", "method", NULL };

static void add_amounts(struct table *t, const json_t *item)
{
	table_cell(t, "%.0f", number_at(item, "count"));
	table_cell(t, "%s", format_duration(number_at(item, "time_ns")).text);
	table_cell(t, "%.3f%%", number_at(item, "percent"));
	table_cell(t, "%s", text_at(item, "method"));
}

static void add_record(struct table *t, const json_t *record)
{
	const json_t *stages = json_object_get(record, "stages"), *stage;
	size_t i;

	if (has_number(record, "cpu"))
		table_cell(t, "%s, CPU %.0f", text_at(record, "kind"), number_at(record, "cpu"));
	else
		table_cell(t, "%s", text_at(record, "kind"));
	add_amounts(t, record);
	/* What has no stage comes last, and alone it would only repeat the line above. */
	if (!*text_at(json_array_get(stages, 0), "stage"))
		return;
	json_array_foreach(stages, i, stage) {
		table_cell(t, "  %s",
			   *text_at(stage, "stage") ? text_at(stage, "stage") : "(no stage)");
		add_amounts(t, stage);
	}
}

static void render_kinds(const json_t *answer, const struct view *view)
{
	const json_t *kinds = json_object_get(answer, "kinds"), *record;
	g_autoptr(Table) t = table_new();
	size_t i;

	table_column(t, "kind", COLUMN_TEXT, 0);
	table_column(t, "count", COLUMN_NUMBER, 1);
	table_column(t, "time", COLUMN_NUMBER, 2);
	table_column(t, "share", COLUMN_NUMBER, 0);
	table_column(t, "method", COLUMN_TEXT, 3);
	/* An older collector has only the records. */
	json_array_foreach(kinds ? kinds : json_object_get(answer, "records"), i, record)
		add_record(t, record);
	table_render(t, view->width, view->out);
	g_string_append_c(view->out, '\n');
}

static struct words coverage_of(const json_t *figure)
{
	struct words out = { "" };

	if (has_number(figure, "coverage"))
		g_snprintf(out.text, sizeof(out.text), ", for %.3g%% of the capacity",
			   100 * number_at(figure, "coverage"));
	return out;
}

static void render_ceilings(const json_t *answer, const struct view *view)
{
	const json_t *budget = json_object_get(answer, "budget");
	const json_t *memory = json_object_get(answer, "memory");

	if (has_number(budget, "percent"))
		wrap_text(view->out, view->width, 2, "Budget: %.3f%%, or %.3g cores a host%s.",
			  number_at(budget, "percent"), number_at(budget, "cores"),
			  coverage_of(budget).text);
	else if (budget)
		wrap_text(view->out, view->width, 2, "Budget: %s.", text_at(budget, "reason"));
	if (has_number(memory, "resident_bytes"))
		wrap_text(view->out, view->width, 2,
			  "Memory, at most: %s resident, %s at peak, %s in BPF maps; %s%s%s.",
			  bytes_at(memory, "resident_bytes").text,
			  bytes_at(memory, "peak_bytes").text, bytes_at(memory, "bpf_bytes").text,
			  has_number(memory, "limit_bytes") ? "the limit is " : "",
			  has_number(memory, "limit_bytes") ? bytes_at(memory, "limit_bytes").text
							    : text_at(memory, "reason"),
			  coverage_of(memory).text);
	else if (memory)
		wrap_text(view->out, view->width, 2, "Memory: %s.", text_at(memory, "reason"));
}

static void render_losses(const json_t *answer, const struct view *view)
{
	g_autoptr(GString) list = g_string_new(NULL);
	const char *reason;
	json_t *count;

	json_object_foreach(json_object_get(answer, "losses"), reason, count)
		g_string_append_printf(list, "%s%s %.0f", list->len ? ", " : "", reason,
				       json_number_value(count));
	wrap_text(view->out, view->width, 2, "Throttling and losses: %s.",
		  list->len ? list->str : "none");
}

/* Paragraphs rather than a table, so that a narrow terminal does not cut the reasons. */
static void render_steps(const json_t *answer, const struct view *view)
{
	const json_t *steps = json_object_get(answer, "steps");
	size_t n = json_array_size(steps), first = n > STEPS_SHOWN ? n - STEPS_SHOWN : 0;
	double all = (double)n + number_at(answer, "steps_left_out");

	if (n == 0)
		return;
	g_string_append_c(view->out, '\n');
	if (all > (double)(n - first))
		wrap_text(view->out, view->width, 2,
			  "The last %zu of the governor's %.0f steps; --format json has more:",
			  n - first, all);
	else
		wrap_text(view->out, view->width, 2, "The governor's steps:");
	for (size_t i = first; i < n; i++) {
		const json_t *s = json_array_get(steps, i);
		g_autofree char *change =
			has_number(s, "before")
				? g_strdup_printf(" from %.10g to %.10g", number_at(s, "before"),
						  number_at(s, "after"))
				: g_strdup("");

		wrap_text(view->out, view->width, 2, "- %.19sZ %s: %s %s%s%s%s", text_at(s, "time"),
			  text_at(s, "host"), text_at(s, "action"), text_at(s, "subject"), change,
			  *text_at(s, "reason") ? "; " : "", text_at(s, "reason"));
	}
}

static void render_table(json_t *answer, const struct view *view)
{
	if (*text_at(answer, "reason")) {
		log_info("%s", text_at(answer, "reason"));
		return;
	}
	overhead_render_groups(answer, view);
	render_kinds(answer, view);
	wrap_text(
		view->out, view->width, 2,
		"In all %.3f%% of %.1f seconds of CPU capacity. %.0f batches, %s sent, %.0f samples, %.0f lost.",
		number_at(answer, "total_percent"), number_at(answer, "capacity_seconds"),
		number_at(answer, "batches"), bytes_at(answer, "bytes").text,
		number_at(answer, "samples"), number_at(answer, "lost"));
	render_ceilings(answer, view);
	render_losses(answer, view);
	render_steps(answer, view);
}

static void add_csv_rows(GString *out, const json_t *group, bool by_time, const char **labels)
{
	const json_t *record;
	size_t i;

	json_array_foreach(json_object_get(group, "records"), i, record) {
		if (by_time)
			csv_value(out, json_object_get(group, "time"));
		for (const char **label = labels; *label; label++)
			csv_value(out, json_object_get(json_object_get(group, "labels"), *label));
		for (const char *const *field = record_fields; *field; field++)
			csv_value(out, json_object_get(record, *field));
		csv_end_row(out);
	}
}

static void render_csv(json_t *answer, const struct view *view)
{
	g_autofree const char **labels = overhead_labels(answer);
	const json_t *groups = json_object_get(answer, "groups"), *group;
	bool by_time = has_number(answer, "step_ns");
	size_t i;

	if (by_time)
		csv_text(view->out, "time");
	for (const char **label = labels; *label; label++)
		csv_text(view->out, *label);
	csv_objects(view->out, groups ? NULL : json_object_get(answer, "records"), record_fields);
	json_array_foreach(groups, i, group)
		add_csv_rows(view->out, group, by_time, labels);
}

int overhead_main(int argc, char **argv)
{
	static const struct query_command command = {
		"overhead",
		"Shows what profiling cost, as a share of the hosts' whole CPU capacity.",
		overhead_flags,
		{ { "table", render_table, NULL }, { "csv", render_csv, NULL } },
	};

	return query_command_run(&command, argc, argv);
}
