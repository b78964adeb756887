/* saccade report */
#include "cli/report.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/csv.h"
#include "collector/query/query.h"

static GPtrArray *strings_of(const json_t *array)
{
	GPtrArray *strings = g_ptr_array_new();
	const json_t *item;
	size_t i;

	json_array_foreach(array, i, item)
		g_ptr_array_add(strings, (void *)text_of(item));
	return strings;
}

GPtrArray *report_keys(json_t *answer)
{
	return strings_of(json_object_get(answer, "keys"));
}

GPtrArray *report_metrics(json_t *answer)
{
	return strings_of(json_object_get(answer, "metrics"));
}

/* Semicolons and line ends are the folded format's own. */
static void append_frame(GString *stack, const char *name)
{
	g_autofree char *safe = g_strdelimit(text_printable(name), ";", ':');

	g_string_append_printf(stack, "%s%s", stack->len ? ";" : "", safe);
}

static void append_frames(GString *stack, const json_t *frames)
{
	const json_t *frame;
	size_t i;

	json_array_foreach(frames, i, frame)
		append_frame(stack, text_of(frame));
}

char *report_key_text(const json_t *value)
{
	if (!json_is_array(value))
		return g_strdup(json_string_value(value));

	GString *stack = g_string_new(NULL);
	append_frames(stack, value);
	return g_string_free(stack, FALSE);
}

static bool has_source(const char *key)
{
	return strcmp(key, "function") == 0 || strcmp(key, "leaf") == 0;
}

const json_t *report_source(const json_t *row, const char *key)
{
	g_autofree char *field = g_strconcat(key, SOURCE_SUFFIX, NULL);

	return json_object_get(row, field);
}

const json_t *report_figure(const json_t *row, const char *metric)
{
	return json_object_get(json_object_get(row, "metrics"), metric);
}

bool report_is_mixed(const json_t *figure)
{
	return json_object_get(figure, "core_types") || json_object_get(figure, "formulas");
}

bool report_is_empty(json_t *answer)
{
	if (json_array_size(json_object_get(answer, "rows")) > 0)
		return false;
	if (number_at(answer, "samples") == 0 && number_at(answer, "unfocused_samples") > 0)
		log_info("no stack has that function; a report with --inclusive lists them");
	else if (number_at(answer, "samples") > 0 && *text_at(answer, "weight"))
		log_info("no event sample of %s matches", text_at(answer, "weight"));
	else if (number_at(answer, "samples") > 0)
		log_info("no function has that name; a report without --function lists them");
	else
		log_info("no samples match from %s to %s; saccade labels lists what there is",
			 text_at(answer, "since"), text_at(answer, "until"));
	return true;
}

static const char *const csv_numbers[] = { "samples",      "share",   "cpu_seconds",
					   "kernel_share", "windows", "valid_windows" };
static const char *const csv_figure[] = {
	"value", "low", "high", "estimator", "blurred", "reason"
};
static const char *const csv_count[] = { "value", "low", "high", "samples", "coverage" };
static const char *const csv_source[] = { "file", "line" };

/* Users name metrics, and of two columns with one title, a script sees only one. */
static void csv_title(GString *out, GHashTable *taken, const char *name, const char *part)
{
	GString *title = g_string_new(name);

	if (part)
		g_string_append_printf(title, "_%s", part);
	while (g_hash_table_contains(taken, title->str))
		g_string_prepend(title, "metric_");
	csv_text(out, title->str);
	g_hash_table_add(taken, g_string_free(title, FALSE));
}

/* Scripts may go by position, so later columns come last. */
static void csv_later_titles(GString *out, GHashTable *taken, const json_t *answer,
			     const GPtrArray *metrics)
{
	for (guint m = 0; m < metrics->len; m++)
		csv_title(out, taken, metrics->pdata[m], "agrees");
	if (json_is_true(json_object_get(answer, "inclusive")))
		csv_title(out, taken, SELF_SHARE, NULL);
	for (size_t c = 0; *text_at(answer, "weight") && c < G_N_ELEMENTS(csv_count); c++)
		csv_title(out, taken, WEIGHT_COUNT, c ? csv_count[c] : NULL);
}

static void csv_later_values(GString *out, const json_t *row, const GPtrArray *metrics)
{
	const json_t *count = json_object_get(row, WEIGHT_COUNT);

	for (guint m = 0; m < metrics->len; m++)
		csv_value(out,
			  json_object_get(json_object_get(report_figure(row, metrics->pdata[m]),
							  "cross_check"),
					  "agrees"));
	if (json_object_get(row, SELF_SHARE))
		csv_value(out, json_object_get(row, SELF_SHARE));
	for (size_t c = 0; count && c < G_N_ELEMENTS(csv_count); c++)
		csv_value(out, json_object_get(count, csv_count[c]));
}

static void csv_header(GString *out, const json_t *answer, const GPtrArray *keys,
		       const GPtrArray *metrics)
{
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (guint k = 0; k < keys->len; k++)
		csv_title(out, taken, keys->pdata[k], NULL);
	for (size_t n = 0; n < G_N_ELEMENTS(csv_numbers); n++)
		csv_title(out, taken, csv_numbers[n], NULL);
	for (guint m = 0; m < metrics->len; m++)
		for (size_t f = 0; f < G_N_ELEMENTS(csv_figure); f++)
			csv_title(out, taken, metrics->pdata[m], f ? csv_figure[f] : NULL);
	for (guint k = 0; k < keys->len; k++) {
		for (size_t p = 0; has_source(keys->pdata[k]) && p < G_N_ELEMENTS(csv_source);
		     p++) {
			g_autofree char *title =
				g_strconcat(keys->pdata[k], ":", csv_source[p], NULL);

			csv_title(out, taken, title, NULL);
		}
	}
	csv_later_titles(out, taken, answer, metrics);
}

/* Returns whether a figure is mixed, which has no column. */
static bool csv_row(GString *out, const json_t *row, const GPtrArray *keys,
		    const GPtrArray *metrics)
{
	bool mixed = false;

	for (guint k = 0; k < keys->len; k++) {
		g_autofree char *text = report_key_text(json_object_get(row, keys->pdata[k]));

		csv_text(out, text ? text : "");
	}
	for (size_t n = 0; n < G_N_ELEMENTS(csv_numbers); n++)
		csv_value(out, json_object_get(row, csv_numbers[n]));
	for (guint m = 0; m < metrics->len; m++) {
		const json_t *figure = report_figure(row, metrics->pdata[m]);

		for (size_t f = 0; f < G_N_ELEMENTS(csv_figure); f++)
			csv_value(out, json_object_get(figure, csv_figure[f]));
		mixed |= report_is_mixed(figure);
	}
	for (guint k = 0; k < keys->len; k++)
		for (size_t p = 0; has_source(keys->pdata[k]) && p < G_N_ELEMENTS(csv_source); p++)
			csv_value(out, json_object_get(report_source(row, keys->pdata[k]),
						       csv_source[p]));
	csv_later_values(out, row, metrics);
	return mixed;
}

static void render_csv(json_t *answer, const struct view *view)
{
	g_autoptr(GPtrArray) keys = report_keys(answer);
	g_autoptr(GPtrArray) metrics = report_metrics(answer);
	json_auto_t *exact = report_exact_columns(answer);
	const json_t *row;
	size_t i;
	bool mixed = false;

	report_is_empty(answer);
	csv_header(view->out, answer, keys, metrics);
	report_csv_exact(view->out, exact, NULL);
	csv_end_row(view->out);
	json_array_foreach(json_object_get(answer, "rows"), i, row) {
		mixed |= csv_row(view->out, row, keys, metrics);
		report_csv_exact(view->out, exact, row);
		csv_end_row(view->out);
	}
	if (mixed)
		log_info("some figures are " REPORT_MIXED);
	if (json_object_get(answer, "more_metrics"))
		log_info("some metrics are left out; select fewer hosts or less time");
}

/* Labels and times among the keys become the outermost frames. */
static void render_folded(json_t *answer, const struct view *view)
{
	static const char *const in_the_stack[] = { "function",    "leaf",  "module",
						    "leaf_module", "stack", NULL };
	g_autoptr(GPtrArray) keys = report_keys(answer);
	const char *weight = text_at(answer, "weight");
	bool by_time = !*weight && json_is_true(json_object_get(answer, "mixed_rates"));
	double carried = 0;
	const json_t *row;
	size_t i;

	if (!report_is_empty(answer) && by_time)
		log_info(
			"the samples were taken at several rates, so the counts are microseconds of CPU");
	if (json_object_get(json_object_get(json_object_get(answer, "events"), weight), "coverage"))
		log_info("some hosts or batches have no event samples of %s, and are left out",
			 weight);
	json_array_foreach(json_object_get(answer, "rows"), i, row) {
		g_autoptr(GString) stack = g_string_new(NULL);

		for (guint k = 0; k < keys->len; k++) {
			const char *value = text_at(row, keys->pdata[k]);

			if (!g_strv_contains(in_the_stack, keys->pdata[k]))
				append_frame(stack, *value ? value : "[none]");
		}
		append_frames(stack, json_object_get(row, "stack"));
		/* Many weights are a little over 1, and would all be rounded down. */
		carried += *weight   ? number_at(json_object_get(row, WEIGHT_COUNT), "value")
			   : by_time ? 1e6 * number_at(row, "cpu_seconds")
				     : number_at(row, "samples");
		g_string_append_printf(view->out, "%s %.0f\n", stack->str, round(carried));
		carried -= round(carried);
	}
}

static void ask_for_stacks(GArray *params)
{
	g_array_append_vals(params, &(struct param){ "by", "stack" }, 1);
}

int report_main(int argc, char **argv)
{
	static const struct query_command command = {
		"report",
		"Shows where CPU time went, and each row's metrics with their 95% intervals.",
		report_flags,
		{
			{ "table", report_render_table, query_limit_rows },
			{ "csv", render_csv, NULL },
			{ "folded", render_folded, ask_for_stacks },
			{ "pprof", report_render_pprof, .query = "profile", .is_binary = true },
			{ "html", report_render_html, .ask = report_ask_for_page },
		},
		.shows_names = true,
	};

	return query_command_run(&command, argc, argv);
}
