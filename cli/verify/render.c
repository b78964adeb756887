/* The verification, for people. */
#include <math.h>

#include "base/units.h"
#include "cli/fields.h"
#include "cli/table.h"
#include "cli/verify/verify.h"

static void add_worst(struct table *t, json_t *metrics)
{
	const char *name;
	json_t *metric;
	double worst = 0;
	bool known = json_object_size(metrics) > 0;

	json_object_foreach(metrics, name, metric) {
		double error = number_at(metric, "error");

		known &= json_is_number(json_object_get(metric, "error"));
		worst = fabs(error) > fabs(worst) ? error : worst;
	}
	if (known)
		table_cell(t, "%+.1f%%", 100 * worst);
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

static void add_run(struct table *t, const json_t *run)
{
	const json_t *kernel;
	size_t i;

	table_cell(t, "%s", text_at(run, "engine"));
	table_cell(t, "%s%s", json_is_true(json_object_get(run, "default")) ? "*" : "",
		   text_at(run, "window"));
	json_array_foreach(json_object_get(run, "kernels"), i, kernel)
		add_worst(t, json_object_get(kernel, "metrics"));
	if (json_is_true(json_object_get(run, "unsteady")))
		table_cell(t, "host too noisy");
	else
		table_cell(t, "%s", json_is_true(json_object_get(run, "ok")) ? "ok" : "NO");
}

void verify_render(const json_t *verify, size_t width, GString *out)
{
	const json_t *runs = json_object_get(verify, "runs"), *run;
	const json_t *best = json_object_get(verify, "recommended");
	g_autoptr(Table) t = table_new();
	bool any = false;
	size_t i;

	table_column(t, "engine", COLUMN_TEXT, 0);
	table_column(t, "window", COLUMN_NUMBER, 0);
	for (int k = 0; k < KERNELS; k++)
		table_column(t, kernel_infos[k].name, COLUMN_NUMBER, 0);
	table_column(t, "", COLUMN_TEXT, 0);
	json_array_foreach(runs, i, run) {
		if (json_object_get(run, "kernels")) {
			any = true;
			add_run(t, run);
		}
	}
	render_alone(json_object_get(verify, "alone"), width, out);
	if (any) {
		table_render(t, width, out);
		g_string_append_c(out, '\n');
		wrap_text(
			out, width, 0,
			"Each is a kernel's worst error against plain counts of the same turns. * is the default. "
			"ok is within %g%%, beyond how much those counts moved during the run.",
			100 * VERIFY_TOLERANCE);
	}
	json_array_foreach(runs, i, run) {
		if (*text_at(run, "reason"))
			wrap_text(out, width, 2, "Not run: %s.", text_at(run, "reason"));
	}
	if (json_is_object(best))
		wrap_text(out, width, 2, "Recommended: --engine %s --window %s",
			  text_at(best, "engine"), text_at(best, "window"));
	else
		wrap_text(
			out, width, 2,
			"No window is recommended. Try again on a quiet host, with a longer --duration or "
			"--window; if that fails too, please send us the output of --format json.");
}
