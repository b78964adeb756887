#include "collector/store/rollup.h"

#include "base/clock.h"

/* The usual batch that starts in a period has come this long after its end. */
#define GRACE_NS (10 * SECOND)
/* Queries read batches until they are rolled up, so a large fleet's minute is made in parts. */
#define MANY_BATCHES 2000

const int64_t level_period_ns[LEVELS] = { MINUTE, MINUTE, 10 * MINUTE, HOUR };

/* Each further one would multiply the cells. cpu_model is free: counter sets differ by it. */
static const char *const service_labels[] = { "service", "version", "env", "cpu_model", NULL };
static const char *const task_labels[] = { "container", "pod", "process", "thread", NULL };

struct grouping shape_grouping(enum shape shape)
{
	bool of_functions = shape == SHAPE_FUNCTIONS;

	return (struct grouping){ .function = of_functions,
				  .step_ns = level_period_ns[LEVEL_MINUTE],
				  .windows = of_functions ? WINDOWS_KEPT : WINDOWS_VALID,
				  .events = true,
				  .exact = !of_functions };
}

bool shape_has_label(enum shape shape, const char *name)
{
	return shape == SHAPE_HOSTS ? !g_strv_contains(task_labels, name)
				    : g_strv_contains(service_labels, name);
}

json_t *shape_labels(enum shape shape, json_t *labels)
{
	json_t *kept = json_object(), *value;
	const char *name;

	json_object_foreach(labels, name, value) {
		if (shape_has_label(shape, name))
			json_object_set(kept, name, value);
	}
	return kept;
}

bool shape_can_select(enum shape shape, const struct selection *sel)
{
	ARRAY_EACH(const struct label_test, test, sel->matchers) {
		if (!shape_has_label(shape, test->name))
			return false;
	}
	return true;
}

static bool can_group(enum shape shape, const struct grouping *by)
{
	struct grouping has = shape_grouping(shape);

	for (const char *const *name = by->labels; *name; name++)
		if (!shape_has_label(shape, *name))
			return false;
	return !by->leaf && !by->stack && (has.function || !by->function) &&
	       (has.exact || !by->exact) &&
	       (by->windows == WINDOWS_NONE || by->windows == has.windows);
}

enum shape shape_for(const struct selection *sel, const struct grouping *by)
{
	enum shape shape = 0;

	while (shape < SHAPES && !(shape_can_select(shape, sel) && can_group(shape, by)))
		shape++;
	return shape;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each level */
static struct stretch *cover(struct stretch all, int64_t step_ns, struct stretch *out)
{
	if (all.since_ns >= all.until_ns)
		return out;
	if (all.level == LEVEL_RAW) {
		*out = all;
		return out + 1;
	}

	int64_t period = level_period_ns[all.level];
	int64_t first = all.since_ns / period + (all.since_ns % period > 0);
	int64_t end = all.until_ns / period;
	enum level finer = all.level - 1;

	if (first >= end || step_ns % period != 0)
		return cover((struct stretch){ finer, all.since_ns, all.until_ns }, step_ns, out);
	out = cover((struct stretch){ finer, all.since_ns, first * period }, step_ns, out);
	*out++ = (struct stretch){ all.level, first * period, end * period };
	return cover((struct stretch){ finer, end * period, all.until_ns }, step_ns, out);
}

size_t rollup_cover(int64_t since_ns, int64_t until_ns, int64_t step_ns,
		    struct stretch out[MAX_STRETCHES])
{
	return (size_t)(cover((struct stretch){ LEVEL_HOUR, MAX(since_ns, 0), until_ns }, step_ns,
			      out) -
			out);
}

/* Too early is never wrong: what comes later makes a further roll-up of the same period. */
bool rollup_is_due(const struct unrolled *u, const struct tending *t)
{
	int64_t period = level_period_ns[u->level], quiet_ns = period / 10;
	int64_t patience_ns = MIN(2 * period, t->retention.detail_ns / 2);
	bool is_over = u->period_ns + period + GRACE_NS + quiet_ns <= t->unix_ns;

	return (is_over && u->newest_age_ns >= quiet_ns) || u->oldest_age_ns >= patience_ns ||
	       (u->level == LEVEL_PART && u->sources >= MANY_BATCHES);
}
