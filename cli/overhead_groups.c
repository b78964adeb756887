/* The bill by host, CPU or time. Kinds are columns, so that a group takes one line. */
#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/units.h"
#include "cli/overhead.h"
#include "cli/table.h"

/* Any further kinds are only in the total. */
#define MOST_KINDS 12
#define NO_CPU (-1)

struct layout {
	const json_t *kinds;
	size_t n_kinds;
	const char **labels;
	bool by_time, by_cpu;
};

struct line {
	double total;
	const json_t *records[MOST_KINDS];
};

const char **overhead_labels(const json_t *answer)
{
	const json_t *keys = json_object_get(answer, "keys"), *key;
	const char **labels = g_new0(const char *, json_array_size(keys) + 1), **next = labels;
	size_t i;

	json_array_foreach(keys, i, key) {
		if (strcmp(text_of(key), "kind") != 0 && strcmp(text_of(key), "cpu") != 0)
			*next++ = text_of(key);
	}
	return labels;
}

/* The cheapest kinds are the first to give way. */
static int need_of(const struct layout *l, const json_t *kind)
{
	int need = 4;

	for (size_t k = 0; k < l->n_kinds; k++)
		need += number_at(json_array_get(l->kinds, k), "time_ns") <
			number_at(kind, "time_ns");
	return need;
}

static void add_columns(struct table *t, const struct layout *l)
{
	if (l->by_time)
		table_column(t, "time", COLUMN_TEXT, 0);
	for (const char **label = l->labels; *label; label++)
		table_column(t, *label, COLUMN_TEXT, 0);
	if (l->by_cpu)
		table_column(t, "cpu", COLUMN_NUMBER, 0);
	table_column(t, "in all", COLUMN_NUMBER, 0);
	for (size_t k = 0; k < l->n_kinds; k++) {
		const json_t *kind = json_array_get(l->kinds, k);

		table_column(t, text_at(kind, "kind"), COLUMN_NUMBER, need_of(l, kind));
	}
	if (l->by_cpu)
		return;
	table_column(t, "budget", COLUMN_NUMBER, 5);
	table_column(t, "resident", COLUMN_NUMBER, 3);
	table_column(t, "sent", COLUMN_NUMBER, 1);
	table_column(t, "lost", COLUMN_NUMBER, 2);
}

static void add_percent(struct table *t, const json_t *figure)
{
	if (has_number(figure, "percent"))
		table_cell(t, "%.3f%%", number_at(figure, "percent"));
	else
		table_cell(t, "-");
}

static void add_line(struct table *t, const struct layout *l, const json_t *group, int cpu,
		     const struct line *line)
{
	const json_t *memory = json_object_get(group, "memory");

	if (l->by_time)
		table_cell(t, "%s", text_at(group, "time"));
	for (const char **label = l->labels; *label; label++) {
		const json_t *value = json_object_get(json_object_get(group, "labels"), *label);

		table_cell(t, "%s", json_is_string(value) ? text_of(value) : "-");
	}
	if (l->by_cpu && cpu == NO_CPU)
		table_cell(t, "-");
	else if (l->by_cpu)
		table_cell(t, "%d", cpu);
	table_cell(t, "%.3f%%", line->total);
	for (size_t k = 0; k < l->n_kinds; k++)
		add_percent(t, line->records[k]);
	if (l->by_cpu)
		return;
	add_percent(t, json_object_get(group, "budget"));
	table_cell(t, "%s", bytes_at(memory, "resident_bytes").text);
	table_cell(t, "%s", bytes_at(group, "bytes").text);
	table_cell(t, "%.0f", number_at(group, "lost"));
}

static int cpu_order(const void *a, const void *b, void *unused)
{
	/* Unsigned, so that what is on no CPU comes last. */
	return COMPARE(*(const unsigned int *)a, *(const unsigned int *)b);
}

static void add_group(struct table *t, const struct layout *l, const json_t *group)
{
	g_autoptr(GTree) lines = g_tree_new_full(cpu_order, NULL, g_free, g_free);
	const json_t *record;
	size_t i;

	json_array_foreach(json_object_get(group, "records"), i, record) {
		const json_t *number = json_object_get(record, "cpu");
		int cpu = json_is_integer(number) ? (int)json_integer_value(number) : NO_CPU;
		struct line *line = g_tree_lookup(lines, &cpu);

		if (!line)
			g_tree_insert(lines, g_memdup2(&cpu, sizeof(cpu)),
				      line = g_new0(struct line, 1));
		line->total += number_at(record, "percent");
		for (size_t k = 0; k < l->n_kinds; k++)
			if (strcmp(text_at(json_array_get(l->kinds, k), "kind"),
				   text_at(record, "kind")) == 0)
				line->records[k] = record;
	}
	if (g_tree_nnodes(lines) == 0)
		add_line(t, l, group, NO_CPU, &(struct line){ 0 });
	for (GTreeNode *n = g_tree_node_first(lines); n; n = g_tree_node_next(n))
		add_line(t, l, group, *(int *)g_tree_node_key(n), g_tree_node_value(n));
}

void overhead_render_groups(const json_t *answer, const struct view *view)
{
	const json_t *kinds = json_object_get(answer, "kinds"), *group;
	g_autofree const char **labels = overhead_labels(answer);
	struct layout layout = { kinds, MIN(json_array_size(kinds), MOST_KINDS), labels,
				 has_number(answer, "step_ns"),
				 has_text(json_object_get(answer, "keys"), "cpu") };
	g_autoptr(Table) t = table_new();
	size_t i;

	if (!*labels && !layout.by_time && !layout.by_cpu)
		return;
	add_columns(t, &layout);
	json_array_foreach(json_object_get(answer, "groups"), i, group)
		add_group(t, &layout, group);
	table_render(t, view->width, view->out);
	g_string_append_c(view->out, '\n');
}
