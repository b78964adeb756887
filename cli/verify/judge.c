/* How far a profile is from the truth. No system calls. */
#include <math.h>
#include <string.h>

#include "cli/fields.h"
#include "cli/verify/verify.h"

static const json_t *find_row(const json_t *report, const char *function)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(report, "rows"), i, row) {
		if (strcmp(text_at(row, "function"), function) == 0)
			return row;
	}
	return NULL;
}

/* Other kernels have next to none of a signature, so their error is a share of its owner's. */
static int yardstick(int kernel, int metric)
{
	for (int k = 0; k < KERNELS; k++)
		if (g_strcmp0(kernel_infos[k].signature, kernel_metrics[metric]) == 0)
			return k;
	return kernel;
}

struct verdict {
	double worst;
	bool ok, compared, unsteady;
};

static json_t *judge_metric(const json_t *figure, double before, double after, double scale,
			    struct verdict *v)
{
	double truth = (before + after) / 2, drift = fabs(after - before) / scale;
	json_t *json = json_pack("{sf sf}", "truth", truth, "drift", drift);

	if (!json_is_number(json_object_get(figure, "value"))) {
		v->ok = false;
		json_object_update_new(
			json, json_pack("{sn sn ss}", "value", "error", "reason",
					figure ? text_at(figure, "reason") : "it has no samples"));
		return json;
	}

	double value = number_at(figure, "value"), error = (value - truth) / scale;
	/* The truth is known no better than it held still, and beyond a point not at all. */
	v->ok &= fabs(error) <= VERIFY_TOLERANCE + drift / 2;
	v->unsteady |= drift > 2 * VERIFY_TOLERANCE;
	v->worst = fmax(v->worst, fabs(error));
	v->compared = true;
	json_object_update_new(json, json_pack("{sf sf sf sf}", "value", value, "low",
					       number_at(figure, "low"), "high",
					       number_at(figure, "high"), "error", error));
	return json;
}

void verify_judge(json_t *run, const json_t *report, const struct truth *before,
		  const struct truth *after)
{
	struct verdict v = { .ok = true };
	json_t *kernels = json_array();

	for (int k = 0; k < KERNELS; k++) {
		const json_t *row = find_row(report, kernel_infos[k].function);
		json_t *metrics = json_object();

		for (int m = 0; m < KERNEL_METRICS; m++) {
			const json_t *figure =
				json_object_get(json_object_get(row, "metrics"), kernel_metrics[m]);
			double a = before->values[k][m], b = after->values[k][m];
			double scale = (before->values[yardstick(k, m)][m] +
					after->values[yardstick(k, m)][m]) /
				       2;

			if (scale > 0 && !isnan(a + b))
				json_object_set_new(metrics, kernel_metrics[m],
						    judge_metric(figure, a, b, scale, &v));
		}
		json_array_append_new(kernels,
				      json_pack("{ss sI so}", "name", kernel_infos[k].name,
						"windows", (json_int_t)number_at(row, "windows"),
						"metrics", metrics));
	}
	json_object_update_new(run, json_pack("{so so sb sb}", "kernels", kernels, "worst_error",
					      v.compared ? json_real(v.worst) : json_null(), "ok",
					      v.ok && v.compared && !v.unsteady, "unsteady",
					      v.unsteady));
}

/* A short window that passes where a longer one fails has only been lucky. */
static bool is_sound(const json_t *run, const json_t *runs)
{
	const json_t *other;
	size_t i;

	json_array_foreach(runs, i, other) {
		if (strcmp(text_at(other, "engine"), text_at(run, "engine")) == 0 &&
		    number_at(other, "window_ns") >= number_at(run, "window_ns") &&
		    !json_is_true(json_object_get(other, "ok")))
			return false;
	}
	return true;
}

json_t *verify_recommend(const json_t *runs)
{
	const json_t *best = NULL, *run;
	size_t i;

	json_array_foreach(runs, i, run) {
		if (is_sound(run, runs) &&
		    (!best || (strcmp(text_at(run, "engine"), text_at(best, "engine")) == 0 &&
			       number_at(run, "window_ns") < number_at(best, "window_ns"))))
			best = run;
	}
	return best ? json_pack("{ss ss}", "engine", text_at(best, "engine"), "window",
				text_at(best, "window"))
		    : json_null();
}
