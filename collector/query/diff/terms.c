#include "collector/query/diff/terms.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"

#define DEFAULT_THRESHOLD "5%"
#define AROUND_NS HOUR

const char *const side_names[] = { "before", "after" };
const char *const basis_names[] = { "time", "share", "request" };
static const char *const label_params[] = { "before-label", "after-label" };
static const char *const work_params[] = { "work-before", "work-after" };

const struct flag diff_flags[] = {
	{ "before", 0, "TIME..TIME", "the range to compare with, such as 2h..1h" },
	{ "after", 0, "TIME..TIME", "the range to judge, such as 1h..now" },
	{ "at", 0, "TIME", "compare the hour after this time with the hour before it" },
	{ "before-label", 0, "K=V", "compare with where this holds; may be repeated" },
	{ "after-label", 0, "K=V", "judge where this holds; may be repeated" },
	{ "per", 0, "time|share", "compare cores (the default), or shares of the selection" },
	{ "work-before", 0, "N", "the requests served before, to compare for each request" },
	{ "work-after", 0, "N", "those served after" },
	{ "threshold", 0, "PERCENT", "the least change that matters (" DEFAULT_THRESHOLD ")" },
	{ "limit", 0, "N", "at most N rows, or 0 for all; a table shows 25" },
	{ "function", 0, "NAME", "judge only this function" },
	{ "inclusive", 0, NULL, "count each function with all that it calls" },
	{ "focus", 0, "FUNCTION", "only the stacks that pass through this function" },
	{ "estimator", 0, "NAME", "windows or events, in place of the better one for each figure" },
	CALIBRATION_FLAG,
	{ 0 },
};

static bool has(const struct question *q, const char *name)
{
	return params_get(q->params, name) != NULL;
}

static int read_range(const char *text, int64_t now_ns, struct selection *s, struct error *err)
{
	g_auto(GStrv) ends = g_strsplit(text, "..", 3);

	if (g_strv_length(ends) != 2 || !*g_strstrip(ends[0]))
		return error_set(err, -EINVAL,
				 "cannot read the range '%s'; write it like 2h..1h or 15m..now",
				 text);
	if (parse_time(ends[0], now_ns, &s->since_ns, err) < 0 ||
	    parse_time(*g_strstrip(ends[1]) ? ends[1] : "now", now_ns, &s->until_ns, err) < 0)
		return -EINVAL;
	if (s->since_ns >= s->until_ns)
		return error_set(err, -EINVAL,
				 "the range '%s' does not end after it starts; the earlier time "
				 "comes first, as in 2h..1h",
				 text);
	return 0;
}

/* A recording has no default range, and is split whole. */
static int split_at(const struct question *q, struct terms *t, struct error *err)
{
	struct selection *before = &t->selections[BEFORE], *after = &t->selections[AFTER];
	const char *text = params_get(q->params, "at");
	int64_t at_ns;

	if (parse_time(text, q->now_ns, &at_ns, err) < 0)
		return error_wrap(err, -EINVAL, "at");
	if (q->has_default_range && !has(q, "since"))
		before->since_ns = MAX(at_ns - AROUND_NS, 0);
	if (q->has_default_range && !has(q, "until"))
		after->until_ns = MIN(at_ns + AROUND_NS, q->now_ns);
	before->until_ns = after->since_ns = at_ns;
	if (before->since_ns >= at_ns || at_ns >= after->until_ns)
		return error_set(err, -EINVAL, "at: '%s' leaves no time %s it", text,
				 side_names[before->since_ns < at_ns]);
	return 0;
}

static int read_times(const struct question *q, struct terms *t, struct error *err)
{
	bool has_range = has(q, "before") || has(q, "after");

	if (has_range && (has(q, "at") || has(q, "since") || has(q, "until")))
		return error_set(err, -EINVAL,
				 "before and after name the ranges; leave out at, since and until");
	if (has(q, "before") != has(q, "after") && !q->later_store)
		return error_set(err, -EINVAL, "before and after go together; give both ranges");
	for (int side = 0; side < SIDES; side++) {
		const char *text = params_get(q->params, side_names[side]);

		if (text && read_range(text, q->now_ns, &t->selections[side], err) < 0)
			return error_wrap(err, -EINVAL, "%s", side_names[side]);
	}
	if (!has_range && !has(q, "at") && !t->by_labels && !q->later_store)
		return error_set(err, -EINVAL,
				 "there is nothing to compare; give two recordings, --before and "
				 "--after, --at, or --before-label and --after-label");
	return has(q, "at") ? split_at(q, t, err) : 0;
}

static int read_labels(const struct question *q, struct terms *t, struct error *err)
{
	ARRAY_EACH(const struct param, p, q->params) {
		for (int side = 0; side < SIDES; side++) {
			if (strcmp(p->name, label_params[side]) != 0)
				continue;
			if (selection_add(&t->selections[side], p->value, err) < 0)
				return error_wrap(err, -EINVAL, "%s", p->name);
			json_array_append_new(t->labels[side], json_string(p->value));
			t->by_labels = true;
		}
	}
	if (has(q, label_params[BEFORE]) != has(q, label_params[AFTER]) && !q->later_store &&
	    !has(q, "before") && !has(q, "at"))
		return error_set(err, -EINVAL,
				 "before-label and after-label go together; for all the rest, "
				 "write K!=V");
	return 0;
}

static int read_work(const struct question *q, struct terms *t, struct error *err)
{
	static const struct unit units[] = { { "", 1 }, { "k", 1e3 }, { "M", 1e6 }, { 0 } };

	for (int side = 0; side < SIDES; side++) {
		const char *text = params_get(q->params, work_params[side]);

		if (!text)
			return error_set(err, -EINVAL,
					 "to compare for each request, give both work-before and "
					 "work-after");
		if (parse_quantity(text, units, "120000", &t->work[side], NULL, err) < 0)
			return error_wrap(err, -EINVAL, "%s", work_params[side]);
		if (t->work[side] < 1e-9 || t->work[side] > 1e30)
			return error_set(err, -EINVAL,
					 "%s: '%s' is no count of work; give one above 0",
					 work_params[side], text);
	}
	return 0;
}

static int read_basis(const struct question *q, struct terms *t, struct error *err)
{
	const char *per = params_get(q->params, "per");
	bool has_work = has(q, work_params[BEFORE]) || has(q, work_params[AFTER]);

	t->basis = has_work ? PER_REQUEST : PER_TIME;
	if (g_strcmp0(per, basis_names[PER_REQUEST]) == 0)
		t->basis = PER_REQUEST;
	else if (per && has_work)
		return error_set(err, -EINVAL,
				 "per: the counts of work compare for each request; leave out one "
				 "or the other");
	else if (g_strcmp0(per, basis_names[PER_SHARE]) == 0)
		t->basis = PER_SHARE;
	else if (per && strcmp(per, basis_names[PER_TIME]) != 0)
		return error_set(err, -EINVAL, "per: cannot read '%s'; write time or share", per);
	return t->basis == PER_REQUEST ? read_work(q, t, err) : 0;
}

static int read_threshold(const char *text, double *out, struct error *err)
{
	static const struct unit units[] = { { "%", 0.01 }, { "", 1 }, { 0 } };
	const struct unit *unit;

	if (parse_quantity(text, units, DEFAULT_THRESHOLD, out, &unit, err) < 0)
		return error_wrap(err, -EINVAL, "threshold");
	if (!*unit->name && *out != 0)
		return error_set(err, -EINVAL, "threshold: '%s' needs its percent sign, as in 5%%",
				 text);
	return *out > 100 ? error_set(err, -EINVAL, "threshold: the highest is 10000%%") : 0;
}

int terms_read(const struct question *q, struct terms *t, struct error *err)
{
	const char *threshold = params_get(q->params, "threshold");

	for (int side = 0; side < SIDES; side++) {
		selection_copy(q->selection, &t->selections[side]);
		t->labels[side] = json_array();
	}
	if (read_labels(q, t, err) < 0 || read_times(q, t, err) < 0 || read_basis(q, t, err) < 0)
		return -EINVAL;
	return read_threshold(threshold ? threshold : DEFAULT_THRESHOLD, &t->threshold, err);
}

void terms_clear(struct terms *t)
{
	for (int side = 0; side < SIDES; side++) {
		selection_clear(&t->selections[side]);
		json_decref(t->labels[side]);
	}
}
