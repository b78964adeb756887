#include "collector/store/sqlite_scan.h"

#include <string.h>

#include "base/clock.h"

#define MAX_FRAMES (16 * MAX_CELLS)

/* One block's turn in one scan. */
struct pass {
	struct scan *scan;
	const struct block *block;
	int64_t start_ns, since_ns, until_ns;
	uint32_t *stacks; /* a key's stack for each node, or 0 */
};

void scan_init(struct scan *s, struct reader *r, const struct grouping *by, enum shape shape)
{
	*s = (struct scan){ r,
			    .shape = shape,
			    json_array(),
			    ARRAY_OF(struct scan_frame),
			    g_hash_table_new(NULL, NULL),
			    intern_new(),
			    intern_new() };
	cells_init(&s->cells, by);
	s->of_tasks = r->selection && !shape_can_select(SHAPE_HOSTS, r->selection);
	for (const char *const *name = by->labels; name && *name; name++)
		s->of_tasks |= !shape_has_label(SHAPE_HOSTS, *name);
}

void scan_clear(struct scan *s)
{
	cells_clear(&s->cells);
	json_decref(s->labels);
	g_array_unref(s->frames);
	g_hash_table_unref(s->groups);
	intern_free(s->label_texts);
	intern_free(s->frame_numbers);
}

static json_t *wanted_labels(struct scan *s, int64_t label_set)
{
	const char *const *names = s->cells.by->labels;

	if (s->shape == SHAPES && !*names)
		return json_object();

	json_auto_t *all = reader_load_labels(s->reader, label_set);
	if (s->shape != SHAPES)
		return shape_labels(s->shape, all);

	json_t *values = json_object();
	for (; *names; names++)
		json_object_set(values, *names, json_object_get(all, *names));
	return values;
}

/* Numbers the distinct values of the wanted labels from 1. 0 is for a set that is not selected. */
static uint32_t label_group(struct scan *s, int64_t label_set)
{
	void *key = GSIZE_TO_POINTER(label_set), *known;
	uint32_t group = 0;

	if (g_hash_table_lookup_extended(s->groups, key, NULL, &known))
		return GPOINTER_TO_UINT(known);
	if (reader_selects(s->reader, label_set)) {
		json_auto_t *values = wanted_labels(s, label_set);
		g_autofree char *text = json_dumps(values, JSON_COMPACT);
		bool added;

		group = intern_add(s->label_texts, text, strlen(text), &added) + 1;
		if (added)
			json_array_append(s->labels, values);
	}
	g_hash_table_insert(s->groups, key, GUINT_TO_POINTER(group));
	return group;
}

static uint32_t number_stack(struct pass *p, uint32_t node)
{
	uint32_t path[BATCH_MAX_DEPTH], stack = 0;
	size_t depth = 0;

	while (node < block_nodes(p->block) && !(stack = p->stacks[node]) &&
	       depth < BATCH_MAX_DEPTH) {
		path[depth++] = node;
		node = block_caller(p->block, node);
	}
	while (depth--) {
		struct scan_frame frame = { block_function(p->block, path[depth]), stack };
		bool added;

		stack = intern_add(p->scan->frame_numbers, &frame, sizeof(frame), &added) + 1;
		p->stacks[path[depth]] = stack;
		if (added)
			g_array_append_val(p->scan->frames, frame);
	}
	return stack;
}

static int64_t step_of(const struct grouping *by, int64_t time_ns)
{
	return by->step_ns ? time_ns - time_ns % by->step_ns : 0;
}

/* Returns whether it is selected. */
static bool start_key(struct pass *p, int64_t time_us, uint32_t label_set, struct cell_key *key)
{
	int64_t time_ns = p->start_ns + time_us * US;

	if (time_ns < p->since_ns || time_ns >= p->until_ns)
		return false;
	*key = (struct cell_key){ step_of(p->scan->cells.by, time_ns),
				  .labels = label_group(p->scan,
							block_label_set(p->block, label_set,
									p->scan->of_tasks)) };
	return key->labels != 0;
}

/* Gives the sighting's group, or NULL if it is not selected. */
static const struct block_group *find_key(struct pass *p, const struct sighting *at,
					  struct cell_key *key)
{
	const struct grouping *by = p->scan->cells.by;
	const struct block_group *group = ARRAY_AT(p->block->groups, struct block_group, at->group);

	if (!start_key(p, at->time_us, at->label_set, key))
		return NULL;
	key->counter_set = group->counter_set;
	key->function = by->function ? at->function : 0;
	key->leaf = by->leaf ? block_function(p->block, at->node) : 0;
	key->stack = by->stack ? number_stack(p, at->node) : 0;
	return group;
}

static void check_size(struct scan *s)
{
	if (s->shape == SHAPES && (s->cells.all->len > MAX_CELLS || s->frames->len > MAX_FRAMES))
		sql_fail(s->reader->sql, -E2BIG, TOO_MANY_CELLS);
}

static void add_block(struct pass *p, double rate)
{
	struct cells *cells = &p->scan->cells;
	struct block_cursor samples = { 0 }, events = { 0 };
	const struct block_group *group;
	struct block_sample sample;
	struct block_event event;
	struct block_total total;
	struct cell_key key;

	while (block_next_sample(p->block, &samples, &sample))
		if ((group = find_key(p, &sample.at, &key)))
			cells_add_sample(cells, &key, group, &sample, rate);
	while (cells->by->events && block_next_event(p->block, &events, &event))
		if ((group = find_key(p, &event.at, &key)))
			cells_add_event(cells, &key, group, &event);
	for (size_t i = 0; cells->by->exact && block_total(p->block, i, &total); i++) {
		if (!start_key(p, total.time_us, total.label_set, &key))
			continue;
		key.counter_set = total.counter_set;
		cells_add_total(cells, &key, &total);
	}
	check_size(p->scan);
}

static uint32_t wanted_slices(const struct scan *s, const struct block *b)
{
	uint32_t wanted = 0;

	for (uint32_t i = 0; i < block_label_sets(b); i++)
		if (reader_selects(s->reader, block_label_set(b, i, s->of_tasks)))
			wanted |= 1U << block_slice_of(b, i);
	return wanted;
}

bool scan_block(struct scan *scans, size_t n, sqlite3_stmt *row, int64_t since_ns, int64_t until_ns)
{
	const struct grouping *by = scans->cells.by;
	const void *samples = sqlite3_column_blob(row, 2);
	const void *stacks = by->leaf || by->stack ? sqlite3_column_blob(row, 3) : NULL;
	size_t len = (size_t)sqlite3_column_bytes(row, 2);
	AUTO_BLOCK struct block block = { 0 };

	if (!block_open(&block, samples, len, stacks,
			stacks ? (size_t)sqlite3_column_bytes(row, 3) : 0) ||
	    ((by->leaf || by->stack) && !stacks) ||
	    !block_read_slices(&block, samples, len, wanted_slices(scans, &block)))
		return false;
	for (size_t i = 0; i < n; i++) {
		g_autofree uint32_t *numbers =
			g_new0(uint32_t, by->stack ? block_nodes(&block) : 0);

		add_block(&(struct pass){ &scans[i], &block, sqlite3_column_int64(row, 0), since_ns,
					  until_ns, numbers },
			  sqlite3_column_double(row, 1));
	}
	return true;
}

void scan_rollup(struct scan *s, sqlite3_stmt *row)
{
	struct cell_key key = { step_of(s->cells.by, sqlite3_column_int64(row, 0)),
				.labels = label_group(s, sqlite3_column_int64(row, 1)) };
	const void *packed = sqlite3_column_blob(row, 2);

	if (!cells_add_packed(&s->cells, key, packed, (size_t)sqlite3_column_bytes(row, 2)))
		sql_fail(s->reader->sql, -EIO, DAMAGED_SAMPLES);
	check_size(s);
}
