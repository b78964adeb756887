#include "collector/query/menu.h"

#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "batch/batch.h"
#include "metrics/events.h"
#include "metrics/latency.h"
#include "metrics/metric.h"

#define NOT_UNDERSTOOD "its formula is not understood; is the agent newer than this program?"
#define OLDER_AGENT "its agent is from before event samples"
#define NOT_TOGETHER "its counters were not in one group; name it with --metrics"

struct menu {
	GPtrArray *sets;
	GHashTable *numbers;  /* a set to its index, plus one */
	GHashTable *formulas; /* a text to its formula, or to NULL if it is no bound one */
	GArray *columns, *counters;
	GHashTable *named, *used; /* the columns' names, and the counters that they use */
	bool cut;
	json_t *sheet;
	GStringChunk *reasons;
};

static void clear_column(void *column)
{
	struct column *c = column;

	g_free(c->name);
	json_decref(c->formulas);
	json_decref(c->latencies);
	g_array_unref(c->servings);
}

struct menu *menu_new(void)
{
	struct menu *m = g_new(struct menu, 1);

	*m = (struct menu){
		g_ptr_array_new_with_free_func((GDestroyNotify)json_decref),
		g_hash_table_new(NULL, NULL),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
				      (GDestroyNotify)formula_free),
		ARRAY_OF(struct column),
		ARRAY_OF(struct column),
		g_hash_table_new(g_str_hash, g_str_equal),
		g_hash_table_new(g_str_hash, g_str_equal),
		.reasons = g_string_chunk_new(1024),
	};
	g_array_set_clear_func(m->columns, clear_column);
	g_array_set_clear_func(m->counters, clear_column);
	return m;
}

void menu_calibrate(struct menu *m, json_t *sheet)
{
	m->sheet = json_incref(sheet);
}

const json_t *menu_set(const struct menu *m, guint set)
{
	return m->sets->pdata[set];
}

guint menu_add_set(struct menu *m, json_t *counters)
{
	if (!g_hash_table_contains(m->numbers, counters)) {
		g_ptr_array_add(m->sets, json_incref(counters));
		g_hash_table_insert(m->numbers, counters, GUINT_TO_POINTER(m->sets->len));
	}
	return GPOINTER_TO_UINT(g_hash_table_lookup(m->numbers, counters)) - 1;
}

static const struct formula *parsed(struct menu *m, const char *text)
{
	g_autoptr(Formula) f = NULL;
	struct error unused;

	if (!g_hash_table_contains(m->formulas, text)) {
		bool usable = formula_parse(text, &f, &unused) == 0 && formula_is_bound(f) &&
			      (f->names->len < MOMENTS_MAX_QUANTITIES || latency_is_in(f));

		g_hash_table_insert(m->formulas, g_strdup(text),
				    usable ? g_steal_pointer(&f) : NULL);
	}
	return g_hash_table_lookup(m->formulas, text);
}

/* NULL if it is missing or empty. */
static const char *text_or_null(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && *text ? text : NULL;
}

static const json_t *in_schedule(const json_t *set, const char *key)
{
	return json_object_get(json_object_get(set, "schedule"), key);
}

static size_t quantity_in(const json_t *group, const char *counter)
{
	const json_t *name;
	size_t i;

	json_array_foreach(json_object_get(group, "counters"), i, name) {
		if (g_strcmp0(json_string_value(name), counter) == 0)
			return i + 1;
	}
	return MOMENTS_TIME;
}

/* Whether the group has all of the formula's counters. */
static bool pick_from(const json_t *group, const struct formula *f, size_t *pick)
{
	pick[0] = MOMENTS_TIME;
	for (guint i = 0; i < f->names->len; i++) {
		pick[i + 1] = quantity_in(group, f->names->pdata[i]);
		if (pick[i + 1] == MOMENTS_TIME &&
		    strcmp(f->names->pdata[i], FORMULA_DURATION) != 0)
			return false;
	}
	return true;
}

static bool is_counted(const json_t *set, const char *counter)
{
	const json_t *group;
	size_t i;

	json_array_foreach(in_schedule(set, "groups"), i, group) {
		if (quantity_in(group, counter) != MOMENTS_TIME)
			return true;
	}
	return strcmp(counter, FORMULA_DURATION) == 0;
}

/* *asked says whether the agent had wanted every one of its counters. */
static const char *why_not(const json_t *set, const struct formula *f, bool *asked)
{
	const char *reason = NULL;

	*asked = true;
	for (guint i = 0; i < f->names->len; i++) {
		const char *missing = text_or_null(in_schedule(set, "missing"), f->names->pdata[i]);

		if (!is_counted(set, f->names->pdata[i])) {
			reason = reason ? reason : missing;
			*asked &= missing != NULL;
		}
	}
	if (reason)
		return reason;
	reason = *asked ? NOT_TOGETHER : MENU_NOT_ASKED;
	*asked = false;
	return reason;
}

static bool is_hardware(const struct formula *f)
{
	for (guint i = 0; i < f->names->len; i++)
		if (strcmp(f->names->pdata[i], FORMULA_DURATION) != 0 &&
		    !event_is_software(f->names->pdata[i]))
			return true;
	return false;
}

static void note_ways(const json_t *set, struct serving *s)
{
	s->exact = true;
	for (guint i = 0; i < s->formula->names->len && !s->unsampled; i++) {
		const char *name = s->formula->names->pdata[i];
		const char *reason = text_or_null(in_schedule(set, "unsampled"), name);

		if (strcmp(name, FORMULA_DURATION) == 0)
			continue;
		s->precision = text_or_null(in_schedule(set, "sampled"), name);
		s->exact &= g_strcmp0(s->precision, BATCH_EXACT) == 0;
		if (!s->precision)
			s->unsampled = reason ? reason : OLDER_AGENT;
	}
}

static struct serving serve(const json_t *set, const struct formula *f, bool *asked)
{
	struct serving s = { 0 };
	const json_t *group;
	double turns = 0;
	size_t i;

	json_array_foreach(in_schedule(set, "groups"), i, group) {
		if (pick_from(group, f, s.pick))
			turns += json_number_value(json_object_get(group, "share"));
	}
	if (turns == 0)
		return (struct serving){ .reason = why_not(set, f, asked) };
	*asked = true;
	s.formula = f;
	s.turns = turns;
	note_ways(set, &s);
	s.core_type =
		is_hardware(f) ? text_or_null(json_object_get(set, "schedule"), "core_type") : NULL;
	if (pick_from(set, f, s.pick))
		s.weight = json_number_value(json_object_get(set, "share")) / turns;
	return s;
}

static const json_t *find_sent(const json_t *set, const char *name)
{
	const json_t *metric;
	size_t i;

	json_array_foreach(in_schedule(set, "metrics"), i, metric) {
		if (g_strcmp0(text_or_null(metric, "name"), name) == 0)
			return metric;
	}
	return NULL;
}

static void note_formula(struct menu *m, struct column *c, const char *text,
			 const struct formula *f)
{
	ARRAY_EACH(const struct serving, s, c->servings) {
		if (s->formula == f)
			return;
	}
	if (!has_text(c->formulas, text))
		json_array_append_new(c->formulas, json_string(text));
	for (guint i = 0; i < f->names->len; i++)
		g_hash_table_add(m->used, f->names->pdata[i]);
}

/* f with its latencies as numbers; or NULL, with *reason. */
static const struct formula *with_latencies(struct menu *m, const json_t *set,
					    const struct formula *f, json_t *notes,
					    const char **reason)
{
	struct latency_sources from = { NULL,
					{ m->sheet, in_schedule(set, "calibration") },
					json_string_value(in_schedule(set, "cpuid")) };
	g_autofree char *lack = NULL;
	g_autoptr(Formula) filled = latency_fill(f, &from, notes, &lack);
	g_autofree char *text = filled ? formula_print(filled, FORMULA_MAX_BYTES) : NULL;

	if (lack)
		*reason = g_string_chunk_insert_const(m->reasons, lack);
	return text ? parsed(m, text) : NULL;
}

/* What a host sent under the name wins over `otherwise`, which may be NULL. */
static void add_column(struct menu *m, const char *name, const char *otherwise, bool always)
{
	if (!name || g_hash_table_contains(m->named, name))
		return;
	if (m->columns->len == MENU_MAX_COLUMNS) {
		m->cut = true;
		return;
	}

	struct column c = { g_strdup(name), NULL, json_array(), json_array(),
			    ARRAY_OF(struct serving) };
	for (guint i = 0; i < m->sets->len; i++) {
		const json_t *sent = find_sent(m->sets->pdata[i], name);
		const char *text = sent ? text_or_null(sent, "formula") : otherwise;
		const struct formula *f = text ? parsed(m, text) : NULL;
		struct serving s = { .reason = text   ? NOT_UNDERSTOOD
					       : sent ? text_or_null(sent, "reason")
						      : MENU_NOT_ASKED };
		bool asked = false;

		if (f && latency_is_in(f))
			f = with_latencies(m, m->sets->pdata[i], f, c.latencies, &s.reason);
		if (f)
			s = serve(m->sets->pdata[i], f, &asked);
		if (s.formula)
			note_formula(m, &c, text, f);
		always |= asked || sent;
		c.unit = c.unit ? c.unit : text_or_null(sent, "unit");
		g_array_append_val(c.servings, s);
	}
	if (!always) {
		clear_column(&c);
		return;
	}
	g_hash_table_add(m->named, c.name);
	g_array_append_val(m->columns, c);
}

/* An agent sends a built-in formula as the binder writes it, so this must be the same text. */
static void add_plain_column(struct menu *m, const char *name, const struct formula *f, bool always)
{
	g_autofree char *text = formula_print(f, FORMULA_MAX_BYTES);

	add_column(m, name, text, always);
}

static void add_rate(struct menu *m, const char *counter)
{
	if (!counter || g_hash_table_contains(m->used, counter))
		return;

	g_autofree char *name = metric_rate_name(counter);
	g_autoptr(Formula) rate = metric_rate_formula(counter);

	add_plain_column(m, name, rate, true);
}

const GArray *menu_columns(struct menu *m)
{
	const json_t *item, *group;
	size_t i, g;

	for (const struct builtin_metric *b = builtin_metrics; b->name; b++)
		add_plain_column(m, b->name, parsed(m, b->formula), b->standard);
	for (guint s = 0; s < m->sets->len; s++) {
		json_array_foreach(in_schedule(m->sets->pdata[s], "metrics"), i, item)
			add_column(m, text_or_null(item, "name"), NULL, true);
	}
	for (guint s = 0; s < m->sets->len; s++) {
		json_array_foreach(in_schedule(m->sets->pdata[s], "groups"), g, group) {
			json_array_foreach(json_object_get(group, "counters"), i, item)
				add_rate(m, json_string_value(item));
		}
	}
	return m->columns;
}

static void add_counter(struct menu *m, GHashTable *seen, const char *counter)
{
	if (!counter || !g_hash_table_add(seen, (void *)counter) ||
	    m->counters->len == MENU_MAX_COLUMNS)
		return;

	g_autoptr(Formula) rate = metric_rate_formula(counter);
	g_autofree char *text = formula_print(rate, FORMULA_MAX_BYTES);
	const struct formula *f = text ? parsed(m, text) : NULL;
	struct column c = { g_strdup(counter), .servings = ARRAY_OF(struct serving) };

	for (guint i = 0; i < m->sets->len; i++) {
		bool asked;
		struct serving s = f ? serve(m->sets->pdata[i], f, &asked)
				     : (struct serving){ .reason = NOT_UNDERSTOOD };

		g_array_append_val(c.servings, s);
	}
	g_array_append_val(m->counters, c);
}

const GArray *menu_counters(struct menu *m)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	const json_t *item, *group;
	size_t i, g;

	if (m->counters->len)
		return m->counters;
	for (guint s = 0; s < m->sets->len; s++) {
		json_array_foreach(in_schedule(m->sets->pdata[s], "groups"), g, group) {
			json_array_foreach(json_object_get(group, "counters"), i, item)
				add_counter(m, seen, json_string_value(item));
		}
	}
	return m->counters;
}

const char *menu_why_missing(const struct menu *m, const char *event)
{
	const char *reason = NULL;

	for (guint s = 0; !reason && s < m->sets->len; s++)
		reason = text_or_null(in_schedule(m->sets->pdata[s], "missing"), event);
	return reason;
}

bool menu_is_cut(const struct menu *m)
{
	return m->cut;
}

void menu_free(struct menu *m)
{
	json_decref(m->sheet);
	g_string_chunk_free(m->reasons);
	g_hash_table_unref(m->named);
	g_hash_table_unref(m->used);
	g_array_unref(m->columns);
	g_array_unref(m->counters);
	g_hash_table_unref(m->formulas);
	g_hash_table_unref(m->numbers);
	g_ptr_array_unref(m->sets);
	g_free(m);
}
