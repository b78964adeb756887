/* The tree of all stacks, in columns, with metrics for its widest frames. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "collector/query/answers.h"
#include "collector/query/choice.h"
#include "collector/query/tree.h"

#define MOST_FRAMES 500000
#define MOST_MEASURED 4000
#define MOST_METRICS 8
#define EVERY_METRIC "*"

const struct flag flame_flags[] = {
	{ "metric", 0, "NAME", "give this metric's figures; * for several, or empty for none" },
	{ "focus", 0, "FUNCTION", "only the stacks that pass through this function" },
	{ "limit", 0, "N", "at most N frames, the widest" },
	{ 0 },
};

/* What was counted with one frame innermost or, once gathered, with it anywhere. */
struct counted {
	uint32_t frame;
	struct row_sums sums;
};

struct flame {
	const char *metric, *focus;
	struct tree *tree;
	struct menu *menu;
	struct tally tally;
	GArray *leaves;     /* struct counted */
	GArray *measured;   /* struct counted, callers first */
	uint32_t *nearest;  /* for each frame, its own place in `measured`, or a caller's */
	const GArray *walk; /* the frames to give */
};

static void counted_clear(void *counted)
{
	row_sums_clear(&((struct counted *)counted)->sums);
}

static GArray *counted_array(void)
{
	GArray *array = ARRAY_OF(struct counted);

	g_array_set_clear_func(array, counted_clear);
	return array;
}

static void add_cell(void *ctx, const struct cell *cell)
{
	struct flame *f = ctx;
	int64_t frame = tree_add(f->tree, cell);
	struct counted leaf = { (uint32_t)frame };

	if (frame < 0)
		return;
	tally_merge(&f->tally, &cell->tally);
	if (!cell->totals)
		return;
	row_sums_add(&leaf.sums, cell, menu_add_set(f->menu, cell->counters));
	g_array_append_val(f->leaves, leaf);
}

static struct counted *nearest_measured(const struct flame *f, uint32_t frame)
{
	return ARRAY_AT(f->measured, struct counted, f->nearest[frame]);
}

/* Most frames have too few samples for a figure, and their sums go straight to a caller's. */
static void gather(struct flame *f)
{
	double cutoff_ns = tree_cutoff_ns(f->tree, MOST_MEASURED, ESTIMATE_MIN_WINDOWS);

	for (uint32_t i = 0; i < f->tree->frames->len; i++) {
		const struct tree_frame *frame = tree_frame(f->tree, i);
		bool is_wide = frame->cpu_ns > cutoff_ns && frame->samples >= ESTIMATE_MIN_WINDOWS;

		f->nearest[i] = is_wide || i == 0 ? f->measured->len : f->nearest[frame->caller];
		if (is_wide || i == 0)
			g_array_append_vals(f->measured, &(struct counted){ i }, 1);
	}
	ARRAY_EACH(const struct counted, leaf, f->leaves)
		row_sums_merge(&nearest_measured(f, leaf->frame)->sums, &leaf->sums);
	for (guint i = f->measured->len; --i > 0;) {
		const struct counted *c = ARRAY_AT(f->measured, struct counted, i);

		row_sums_merge(&nearest_measured(f, tree_frame(f->tree, c->frame)->caller)->sums,
			       &c->sums);
	}
}

static json_t *figure_json(const struct flame *f, uint32_t frame, const struct column *metric)
{
	struct cut cut = { frame ? GRAIN_LEAF : GRAIN_LABELS, frame != 0, frame || f->focus };

	return choice_json(&nearest_measured(f, frame)->sums, metric, cut, ESTIMATORS);
}

static json_t *figures_json(const struct flame *f, const struct column *metric)
{
	json_t *places = json_array(), *values = json_array();

	for (guint i = 0; i < f->walk->len; i++) {
		uint32_t frame = *ARRAY_AT(f->walk, uint32_t, i);

		if (nearest_measured(f, frame)->frame != frame)
			continue;
		json_array_append_new(places, json_integer(i));
		json_array_append_new(values, figure_json(f, frame, metric));
	}
	return json_pack("{so so}", "frames", places, "values", values);
}

static int add_metrics(struct flame *f, json_t *answer, struct error *err)
{
	bool is_named = f->metric && *f->metric && strcmp(f->metric, EVERY_METRIC) != 0;
	size_t most = f->metric ? MOST_METRICS : 1;
	json_t *whole = json_object(), *figures = json_object();

	json_object_update_new(answer, json_pack("{so so}", "metrics", whole, "figures", figures));
	if (!f->leaves->len)
		return 0;
	gather(f);
	const GArray *columns = menu_columns(f->menu);

	ARRAY_EACH(const struct column, m, columns) {
		json_t *figure = figure_json(f, 0, m);
		bool is_known = json_is_number(json_object_get(figure, "value"));

		json_object_set_new(whole, m->name, figure);
		if (is_named ? strcmp(m->name, f->metric) == 0
			     : is_known && json_object_size(figures) < most)
			json_object_set_new(figures, m->name, figures_json(f, m));
	}
	if (!is_named || json_object_size(figures))
		return 0;

	g_autofree const char **names = sorted_keys(whole);
	g_autofree char *hint = text_suggest(f->metric, names);
	return error_set(err, -EINVAL, "metric: there is no '%s' here; %s", f->metric, hint);
}

/* Columns repeat a few numbers many times, and each would take an allocation. */
static void append_shared(json_t *column, GPtrArray *numbers, uint32_t number)
{
	while (numbers->len <= number)
		g_ptr_array_add(numbers, json_integer(numbers->len));
	json_array_append(column, numbers->pdata[number]);
}

static void release(void *json)
{
	json_decref(json);
}

static void add_frames(const struct flame *f, json_t *answer)
{
	const struct tree *t = f->tree;
	g_autoptr(GPtrArray) numbers = g_ptr_array_new_with_free_func(release);
	g_autofree uint16_t *depth = g_new0(uint16_t, t->frames->len);
	g_autofree uint32_t *listed = g_new0(uint32_t, t->functions->len + 1);
	json_t *functions = json_pack("[{ss ss sb}]", "name", "all", "module", "", "kernel", false);
	json_t *depths = json_array(), *names = json_array(), *times = json_array();

	ARRAY_EACH(const uint32_t, i, f->walk) {
		const struct tree_frame *frame = tree_frame(t, *i);

		if (*i && !listed[frame->function]) {
			const struct tree_function *fn = tree_function(t, frame->function);

			listed[frame->function] = (uint32_t)json_array_size(functions);
			json_array_append_new(functions,
					      json_pack("{sO ss sb}", "name", fn->name, "module",
							fn->module, "kernel", fn->kernel));
		}
		depth[*i] = *i ? depth[frame->caller] + 1 : 0;
		append_shared(depths, numbers, depth[*i]);
		append_shared(names, numbers, *i ? listed[frame->function] : 0);
		json_array_append_new(times, json_count(frame->cpu_ns / US));
	}
	json_object_update_new(answer,
			       json_pack("{so s{so so so}}", "functions", functions, "frames",
					 "depth", depths, "function", names, "cpu_us", times));
}

static void add_totals(const struct flame *f, json_t *answer)
{
	json_int_t frames = 1;

	for (guint i = 1; i < f->tree->frames->len; i++)
		frames += tree_frame(f->tree, i)->samples > 0;
	json_object_update_new(answer,
			       json_pack("{sI sf sI sI}", "samples", (json_int_t)f->tally.samples,
					 "cpu_seconds", f->tally.cpu_ns / 1e9, "cut_stacks",
					 (json_int_t)f->tally.cut_stacks, "frames_left_out",
					 frames - f->walk->len));
}

static int read_stacks(const struct question *q, struct flame *f, struct error *err)
{
	bool counts = !f->metric || *f->metric;
	struct grouping by = { .stack = true,
			       .labels = (const char *[]){ NULL },
			       .windows = counts ? WINDOWS_VALID : WINDOWS_NONE,
			       .events = counts };
	int rc = q->store->ops->cells(q->store, q->selection, &by, add_cell, f, err);

	if (rc == 0 && f->tree->frames->len > TREE_MAX_FRAMES)
		return error_set(
			err, -E2BIG,
			"the stacks pass the limit of %d frames; ask for less time, or one "
			"service",
			TREE_MAX_FRAMES);
	tree_sum(f->tree);
	return rc;
}

int answer_flame(const struct question *q, json_t *answer, struct error *err)
{
	const char *limit = params_get(q->params, "limit"), *focus = params_get(q->params, "focus");
	g_autoptr(Tree) tree = tree_new(q->indexes, focus);
	g_autoptr(Menu) menu = menu_new();
	g_autoptr(GArray) leaves = counted_array();
	g_autoptr(GArray) measured = counted_array();
	struct flame f = {
		params_get(q->params, "metric"), focus, tree, menu, .leaves = leaves, measured
	};
	int64_t most = MOST_FRAMES;

	if (limit && parse_integer(limit, 1, MOST_FRAMES, &most, err) < 0)
		return error_wrap(err, -EINVAL, "limit");

	int rc = read_stacks(q, &f, err);
	if (rc < 0)
		return rc;

	g_autoptr(GArray) walk = tree_walk(tree, tree_cutoff_ns(tree, (size_t)most, 1));
	g_autofree uint32_t *nearest = g_new0(uint32_t, tree->frames->len);

	f.walk = walk;
	f.nearest = nearest;
	add_totals(&f, answer);
	add_frames(&f, answer);
	rc = add_metrics(&f, answer, err);
	return rc < 0 ? rc : add_losses(q, answer, err);
}
