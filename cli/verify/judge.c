#include "cli/verify/judge.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/fields.h"

/* From an interval of 95% to three standard errors, since a run has up to twenty figures. */
#define CHANCE_OVER_INTERVAL 1.53
/* With more doubt than this, a figure would pass almost whatever it was. */
#define MOST_DOUBT (2 * VERIFY_LOOSE_TOLERANCE)

enum finding {
	FOUND_RIGHT,
	FOUND_WRONG,
	FOUND_UNDECIDED,
	FOUND_BLURRED,
	FINDINGS,
};
static const char *const finding_names[FINDINGS] = { "right", "wrong", "undecided", "blurred" };

/* All but the truth itself are shares of the yardstick's truth. */
struct comparison {
	double truth, scale, drift, error;
	double interval; /* from the value to its limit on the truth's side */
	double real;     /* the error that the kernel's own change of speed would give */
};

struct verdict {
	enum trial trial;
	int found[FINDINGS];
	double worst;
	bool compared, unsteady;
	bool proven;        /* by a figure that is right, and not merely next to nothing */
	const char *reason; /* of a figure that is missing */
};

const json_t *verify_row(const json_t *report, int kernel)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(report, "rows"), i, row) {
		if (strcmp(text_at(row, "function"), kernel_infos[kernel].function) == 0)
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

static struct comparison compare(const json_t *figure, const struct bounds *b, int k, int m)
{
	double before = b->before.values[k][m], after = b->after.values[k][m];
	double value = number_at(figure, "value");
	int owner = yardstick(k, m);
	struct comparison c = { (before + after) / 2,
				(b->before.values[owner][m] + b->after.values[owner][m]) / 2 };

	c.drift = fabs(after - before) / c.scale;
	c.error = (value - c.truth) / c.scale;
	c.interval = fabs(number_at(figure, c.error > 0 ? "low" : "high") - value) / c.scale;
	if (b->slowdown[k] > 0 && strcmp(kernel_metrics[m], "ipc") == 0)
		c.real = 1 / b->slowdown[k] - 1;
	return c;
}

/* Windows have to be right to be recommended, so a wide interval excuses only so much. */
static double chance_of(enum trial trial, const struct comparison *c)
{
	return trial == TRIAL_WINDOWS ? fmin(c->interval, VERIFY_TOLERANCE)
				      : CHANCE_OVER_INTERVAL * c->interval;
}

static enum finding find(enum trial trial, const struct comparison *c, bool blurred)
{
	/* The truth is known no better than it held still. */
	double doubt = c->drift / 2 + chance_of(trial, c);
	double allowed = VERIFY_LOOSE_TOLERANCE + doubt;

	if (trial == TRIAL_WINDOWS)
		return fabs(c->error) <= VERIFY_TOLERANCE + doubt ? FOUND_RIGHT : FOUND_WRONG;
	if (trial == TRIAL_BLUR && blurred)
		return FOUND_BLURRED;
	if (c->error < fmin(c->real, 0) - allowed || c->error > fmax(c->real, 0) + allowed)
		return FOUND_WRONG;
	return fabs(c->error) <= allowed && doubt <= MOST_DOUBT ? FOUND_RIGHT : FOUND_UNDECIDED;
}

static json_t *judge_missing(const json_t *figure, const struct comparison *c, struct verdict *v)
{
	enum finding found = figure && v->trial != TRIAL_WINDOWS ? FOUND_UNDECIDED : FOUND_WRONG;

	v->found[found]++;
	v->reason = figure ? text_at(figure, "reason") : "it has no samples";
	return json_pack("{sf sf sn sn ss ss}", "truth", c->truth, "drift", c->drift, "value",
			 "error", "reason", v->reason, "verdict", finding_names[found]);
}

static json_t *judge_figure(const json_t *figure, const struct comparison *c, bool is_yardstick,
			    struct verdict *v)
{
	if (!json_is_number(json_object_get(figure, "value")))
		return judge_missing(figure, c, v);

	enum finding found = find(v->trial, c, json_is_true(json_object_get(figure, "blurred")));

	v->found[found]++;
	v->unsteady |= c->drift > 2 * VERIFY_TOLERANCE;
	v->proven |= found == FOUND_RIGHT && is_yardstick;
	if (found != FOUND_UNDECIDED) {
		v->worst = fmax(v->worst, fabs(c->error));
		v->compared = true;
	}
	return json_pack("{sf sf sf sf sf sf sf ss}", "truth", c->truth, "drift", c->drift, "value",
			 number_at(figure, "value"), "low", number_at(figure, "low"), "high",
			 number_at(figure, "high"), "error", c->error, "chance",
			 chance_of(v->trial, c), "verdict", finding_names[found]);
}

static json_t *judge_kernel(const json_t *row, const struct bounds *truth, int k, struct verdict *v)
{
	const char *count = v->trial == TRIAL_EVENTS ? "samples" : "windows";
	json_t *metrics = json_object();

	for (int m = 0; m < KERNEL_METRICS; m++) {
		const json_t *figure =
			json_object_get(json_object_get(row, "metrics"), kernel_metrics[m]);
		struct comparison c = compare(figure, truth, k, m);

		if (c.scale > 0 && !isnan(c.truth))
			json_object_set_new(metrics, kernel_metrics[m],
					    judge_figure(figure, &c, yardstick(k, m) == k, v));
	}
	return json_pack("{ss sI so}", "name", kernel_infos[k].name, count,
			 (json_int_t)number_at(row, count), "metrics", metrics);
}

static json_t *conclude(const struct verdict *v)
{
	bool faultless = v->found[FOUND_WRONG] == 0;

	if (v->trial == TRIAL_WINDOWS)
		return json_pack("{sb sb}", "ok", faultless && v->compared && !v->unsteady,
				 "unsteady", v->unsteady);
	if (v->trial == TRIAL_BLUR)
		return json_pack("{sb si}", "ok", faultless, "blurred", v->found[FOUND_BLURRED]);
	if (v->proven || !faultless)
		return json_pack("{sb si}", "ok", faultless, "undecided",
				 v->found[FOUND_UNDECIDED]);
	return json_pack("{sn ss si}", "ok", "reason",
			 v->reason && !v->compared
				 ? v->reason
				 : "too few samples, or too noisy a host; try a longer --duration",
			 "undecided", v->found[FOUND_UNDECIDED]);
}

json_t *verify_judge(enum trial trial, const json_t *report, const struct bounds *truth)
{
	struct verdict v = { trial };
	json_t *kernels = json_array();

	for (int k = 0; k < KERNELS; k++)
		json_array_append_new(kernels, judge_kernel(verify_row(report, k), truth, k, &v));

	json_t *json = json_pack("{so so}", "kernels", kernels, "worst_error",
				 v.compared ? json_real(v.worst) : json_null());
	json_object_update_new(json, conclude(&v));
	return json;
}
