/* The verification, for people. */
#include <math.h>
#include <string.h>

#include "base/fields.h"
#include "base/units.h"
#include "cli/table.h"
#include "cli/verify/judge.h"
#include "cli/verify/verify.h"

/* What chance alone may have made large must not hide what is known. */
static int weight_of(const json_t *metric)
{
	const char *verdict = text_at(metric, "verdict");

	if (strcmp(verdict, "undecided") == 0)
		return json_is_number(json_object_get(metric, "error"));
	return strcmp(verdict, "wrong") == 0 ? 3 : 2;
}

static void add_worst(struct table *t, json_t *metrics)
{
	const json_t *worst = NULL;
	const char *name;
	json_t *metric;

	json_object_foreach(metrics, name, metric) {
		if (!worst || weight_of(metric) > weight_of(worst) ||
		    (weight_of(metric) == weight_of(worst) &&
		     fabs(number_at(metric, "error")) > fabs(number_at(worst, "error"))))
			worst = metric;
	}

	const char *verdict = text_at(worst, "verdict");
	if (json_is_number(json_object_get(worst, "error")))
		table_cell(t, "%s%+.1f%%",
			   strcmp(verdict, "blurred") == 0     ? "~"
			   : strcmp(verdict, "undecided") == 0 ? "?"
							       : "",
			   100 * number_at(worst, "error"));
	else
		table_cell(t, "-");
}

static void render_alone(json_t *alone, size_t width, GString *out)
{
	g_autoptr(Table) t = table_new();
	const char *name;
	json_t *metrics;

	table_column(t, "alone", COLUMN_TEXT, 0);
	for (int m = 0; m < KERNEL_METRICS; m++)
		table_column(t, kernel_metrics[m], COLUMN_NUMBER, 0);
	json_object_foreach(alone, name, metrics) {
		table_cell(t, "%s", name);
		for (int m = 0; m < KERNEL_METRICS; m++) {
			const json_t *value = json_object_get(metrics, kernel_metrics[m]);

			table_cell(t, "%s",
				   value ? format_number(json_number_value(value)).text : "-");
		}
	}
	table_render(t, width, out);
	g_string_append_c(out, '\n');
}

static const char *verdict_of(const json_t *judged)
{
	const json_t *ok = json_object_get(judged, "ok");

	if (json_is_true(json_object_get(judged, "unsteady")))
		return "host too noisy";
	if (!json_is_true(ok))
		return json_is_false(ok) ? "NO" : "undecided";
	return number_at(judged, "blurred") > 0 ? "ok, blurred" : "ok";
}

static void add_row(struct table *t, const json_t *run, const char *estimator, const json_t *judged)
{
	const json_t *kernels = json_object_get(judged, "kernels");

	table_cell(t, "%s", text_at(run, "engine"));
	table_cell(t, "%s%s", json_is_true(json_object_get(run, "default")) ? "*" : "",
		   text_at(run, "window"));
	table_cell(t, "%s", estimator);
	for (size_t k = 0; k < KERNELS; k++)
		add_worst(t, json_object_get(json_array_get(kernels, k), "metrics"));
	table_cell(t, "%s", verdict_of(judged));
}

/* Returns whether any had run. */
static bool render_runs(const json_t *runs, const char *title, size_t width, GString *out)
{
	g_autoptr(Table) t = table_new();
	const json_t *run;
	bool any = false;
	size_t i;

	table_column(t, "engine", COLUMN_TEXT, 0);
	table_column(t, "window", COLUMN_NUMBER, 0);
	table_column(t, "by", COLUMN_TEXT, 0);
	for (int k = 0; k < KERNELS; k++)
		table_column(t, kernel_infos[k].name, COLUMN_NUMBER, 0);
	table_column(t, "", COLUMN_TEXT, 0);
	json_array_foreach(runs, i, run) {
		const json_t *windows = json_object_get(run, "by_windows");

		if (*text_at(run, "reason"))
			continue;
		any = true;
		add_row(t, run, "windows", windows ? windows : run);
		add_row(t, run, "events", json_object_get(run, "by_events"));
	}
	if (any) {
		wrap_text(out, width, 0, "%s", title);
		table_render(t, width, out);
		g_string_append_c(out, '\n');
	}
	return any;
}

static void render_sampling(const json_t *run, size_t width, GString *out)
{
	json_t *counters = json_object_get(json_object_get(run, "by_events"), "counters"), *item;
	const char *engine = text_at(run, "engine"), *name;

	json_object_foreach(counters, name, item) {
		if (*text_at(item, "reason"))
			wrap_text(out, width, 2, "No event samples of %s with %s: %s.", name,
				  engine, text_at(item, "reason"));
	}
	json_object_foreach(json_object_get(run, "skid"), name, item) {
		if (!*text_at(item, "reason"))
			wrap_text(out, width, 2,
				  "Skid with %s: %.1f%% of one kernel's %s land in the others.",
				  engine, 100 * number_at(item, "value"), name);
	}
}

static void render_failures(const json_t *runs, const char *title, size_t width, GString *out)
{
	const json_t *run;
	size_t i;

	json_array_foreach(runs, i, run) {
		if (*text_at(run, "reason"))
			wrap_text(out, width, 2, "%s: %s.", title, text_at(run, "reason"));
	}
}

void verify_render(const json_t *verify, size_t width, GString *out)
{
	const json_t *runs = json_object_get(verify, "runs"), *run;
	const json_t *short_runs = json_object_get(verify, "short_runs");
	const json_t *best = json_object_get(verify, "recommended");
	size_t i;

	render_alone(json_object_get(verify, "alone"), width, out);

	bool any = render_runs(runs, "Calls of 2 ms, in turns:", width, out);
	render_runs(short_runs, "Calls of 5 to 10 us, in random order:", width, out);
	if (any)
		wrap_text(
			out, width, 0,
			"Each is a kernel's worst error against plain counts. * is the default, ~ is marked as "
			"blurred, and ? is too unsure to judge. ok is within %g%% for windows on long calls and "
			"%g%% for the rest, beyond chance and how much those counts moved during the run.",
			100 * VERIFY_TOLERANCE, 100 * VERIFY_LOOSE_TOLERANCE);
	json_array_foreach(short_runs, i, run)
		render_sampling(run, width, out);
	render_failures(runs, "Not run", width, out);
	render_failures(short_runs, "Short calls not run", width, out);
	if (json_is_object(best))
		wrap_text(out, width, 2, "Recommended: --engine %s --window %s",
			  text_at(best, "engine"), text_at(best, "window"));
	else
		wrap_text(
			out, width, 2,
			"No window is recommended. Try again on a quiet host, with a longer --duration or "
			"--window; if that fails too, please send us the output of --format json.");
}
