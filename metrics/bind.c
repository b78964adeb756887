#include "metrics/bind.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "metrics/cpuid.h"

#define MAX_TERMS 100000

struct binder {
	const struct library *library;
	const struct bind_target *target;
	struct formula *all;  /* with the dead branches too */
	GHashTable *expanded; /* a metric to its term, plus one */
	GPtrArray *path;      /* the metrics that are being expanded, the outermost first */
	struct binding *result;
	bool uncore; /* is the reason, which no other should replace */
};

static void spoil(struct binder *b, const char *mistake)
{
	if (b->result->status == METRIC_INVALID)
		return;
	b->result->status = METRIC_INVALID;
	g_free(b->result->reason);
	b->result->reason = g_strdup(mistake);
}

/* A mistake of the metric that was asked for. */
G_GNUC_PRINTF(2, 3) static void spoil_whole(struct binder *b, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	g_autofree char *mistake = metric_blame(b->result->metric, text);
	spoil(b, mistake);
}

static uint32_t add_scaled(struct formula *f, uint32_t term, double scale)
{
	return scale == 1 ? term
			  : formula_add(f, (struct term){ OP_MULTIPLY,
							  { term, formula_add_number(f, scale) } });
}

/* What cannot be had matters only if its branch is taken. It waits as a literal, named by why. */
static uint32_t add_lack(struct binder *b, const char *reason)
{
	return formula_add_name(b->all, OP_LITERAL, reason);
}

static uint32_t add_literal(struct binder *b, const char *name)
{
	double value = b->target->literal(b->target->ctx, name);
	g_autofree char *reason = g_strconcat("this host does not tell ", name, NULL);

	return isnan(value) ? add_lack(b, reason) : formula_add_number(b->all, value);
}

static uint32_t add_host_term(struct binder *b, enum op op, const char *name)
{
	const struct bind_target *host = b->target;
	const char *counter;
	struct error unused;
	double scale;

	if (op == OP_LITERAL)
		return add_literal(b, name);
	if (op == OP_CPUID)
		return formula_add_number(b->all, cpuid_matches(name, host->cpuid));
	if (strcmp(name, FORMULA_DURATION) == 0 ||
	    host->event(host->ctx, name, &counter, &scale, &unused) == 0)
		return formula_add_number(b->all, 1); /* a core's event has one source */
	return op == OP_HAS_EVENT ? formula_add_number(b->all, 0)
				  : formula_add_name(b->all, OP_NAME, name);
}

/* NULL if the definition is for this kind of core. */
static char *why_foreign(const struct metric *m, const char *pmu)
{
	if (pmu_matches(m->pmu, pmu))
		return NULL;
	return g_strdup_printf(
		pmu_is_a_cores(m->pmu)
			? "%s is defined only for %s"
			: "%s is for the uncore unit %s, so it cannot belong to a function",
		m->name, m->pmu);
}

static bool may_enter(struct binder *b, const struct metric *m)
{
	guint first;

	if (m->mistake) {
		spoil(b, m->mistake);
	} else if (g_ptr_array_find(b->path, m, &first)) {
		g_autoptr(GString) cycle = g_string_new(NULL);

		for (guint i = first; i < b->path->len; i++)
			g_string_append_printf(cycle, "%s -> ",
					       ((const struct metric *)b->path->pdata[i])->name);
		spoil_whole(b, "its references form a cycle: %s%s", cycle->str, m->name);
	} else if (b->path->len > BIND_MAX_REFERENCE_DEPTH) {
		spoil_whole(b, "its references nest deeper than the limit of %d levels",
			    BIND_MAX_REFERENCE_DEPTH);
	}
	return b->result->status != METRIC_INVALID;
}

/* NOLINTNEXTLINE(misc-no-recursion): may_enter() bounds it */
static uint32_t expand(struct binder *b, const struct metric *m)
{
	uint32_t done = GPOINTER_TO_UINT(g_hash_table_lookup(b->expanded, m));

	if (done)
		return done - 1;
	if (!may_enter(b, m))
		return formula_add_number(b->all, NAN);

	/* The metric that was asked for is expanded all the same, to list its events. */
	g_autofree char *foreign = b->path->len ? why_foreign(m, b->target->pmu) : NULL;
	if (m->lack || foreign)
		return add_lack(b, foreign ? foreign : m->lack);

	g_autofree uint32_t *now_at = g_new0(uint32_t, m->formula->terms->len);
	uint32_t *next = now_at;

	g_ptr_array_add(b->path, (void *)m);
	ARRAY_EACH(const struct term, t, m->formula->terms) {
		const char *name = t->op == OP_NUMBER || t->op >= OP_NEGATE
					   ? NULL
					   : m->formula->names->pdata[t->name];
		const struct metric *other =
			t->op == OP_NAME ? library_find(b->library, name, b->target->pmu) : NULL;

		if (b->all->terms->len > MAX_TERMS || b->all->names->len > FORMULA_MAX_NAMES)
			spoil_whole(
				b,
				"with its references it passes the limit of %d terms or %d events",
				MAX_TERMS, FORMULA_MAX_NAMES);
		if (t->op == OP_NUMBER || b->result->status == METRIC_INVALID)
			*next++ = formula_add_number(b->all, t->number);
		else if (other) /* as in perf, a reference is to the value before its ScaleUnit */
			*next++ = expand(b, other);
		else if (t->op == OP_NAME)
			*next++ = formula_add_name(b->all, OP_NAME, name);
		else if (name)
			*next++ = add_host_term(b, t->op, name);
		else
			*next++ = formula_add_folded(
				b->all, (struct term){ t->op,
						       { now_at[t->args[0]], now_at[t->args[1]],
							 now_at[t->args[2]] } });
	}
	g_ptr_array_set_size(b->path, (int)b->path->len - 1);
	done = now_at[m->formula->terms->len - 1];
	g_hash_table_insert(b->expanded, (void *)m, GUINT_TO_POINTER(done + 1));
	return done;
}

static void add_name_once(GPtrArray *names, const char *name)
{
	if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
		g_ptr_array_add(names, g_strdup(name));
}

static uint32_t add_latency(struct binder *b, struct formula *out, const char *event)
{
	g_autofree char *name = g_strconcat(event, LATENCY_SUFFIX, NULL);

	add_name_once(b->result->latencies, event);
	return formula_add_name(out, OP_NAME, name);
}

static uint32_t add_counter(struct binder *b, struct formula *out, const char *name)
{
	g_autofree char *timed = latency_event(name);
	const char *counter = name;
	double scale = 1;
	struct error err;

	if (timed)
		return add_latency(b, out, timed);
	if (strcmp(name, FORMULA_DURATION) == 0)
		return formula_add_name(out, OP_NAME, name);

	int rc = b->target->event(b->target->ctx, name, &counter, &scale, &err);
	if (rc == -EXDEV && !b->uncore) {
		b->uncore = true;
		b->result->status = METRIC_AVAILABLE;
	}
	if (rc < 0)
		binding_refuse(b->result, err.text);
	add_name_once(b->result->events, counter);
	return add_scaled(out, formula_add_name(out, OP_NAME, counter), scale);
}

/* Only the branches that this host takes need their events. */
static struct formula *name_counters(struct binder *b, uint32_t root)
{
	g_autoptr(Formula) live = formula_prune(b->all, root);
	g_autofree uint32_t *now_at = g_new0(uint32_t, live->terms->len);
	struct formula *out = formula_new();

	for (uint32_t i = 0; i < live->terms->len; i++) {
		struct term t = *ARRAY_AT(live->terms, struct term, i);

		if (t.op == OP_LITERAL)
			binding_refuse(b->result, live->names->pdata[t.name]);
		for (unsigned int a = 0; a < op_syntax[t.op].arity; a++)
			t.args[a] = now_at[t.args[a]];
		now_at[i] = t.op == OP_NAME ? add_counter(b, out, live->names->pdata[t.name])
					    : formula_add(out, t);
	}
	return out;
}

static void write_out(struct binding *result, const struct formula *f)
{
	g_autofree char *text = formula_print(f, BIND_MAX_BYTES);
	g_autoptr(Formula) read_back = NULL;
	struct error err;

	if (text && formula_parse(text, &read_back, &err) == 0) {
		result->text = g_steal_pointer(&text);
		return;
	}
	error_format(
		&err,
		"with its references written out, it passes the limit of %d bytes or %d levels",
		BIND_MAX_BYTES, FORMULA_MAX_NESTING);
	binding_refuse(result, err.text);
}

struct binding *metric_bind(const struct library *l, const char *name,
			    const struct bind_target *target)
{
	const struct metric *m = library_find(l, name, target->pmu);
	struct binding *result = g_new(struct binding, 1);
	g_autoptr(Formula) all = formula_new();
	g_autoptr(GHashTable) expanded = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) path = g_ptr_array_new();
	g_autofree char *foreign = why_foreign(m, target->pmu);
	struct binder b = { l, target, all, expanded, path, result };

	*result = (struct binding){ m, .events = g_ptr_array_new_with_free_func(g_free),
				    g_ptr_array_new_with_free_func(g_free) };
	if (foreign)
		binding_refuse(result, foreign);

	uint32_t root = expand(&b, m);
	if (result->status == METRIC_INVALID)
		return result;

	g_autoptr(Formula) live = name_counters(&b, add_scaled(all, root, m->scale));
	if (result->status == METRIC_AVAILABLE)
		write_out(result, live);
	return result;
}

char *binding_lack(const struct binding *b, const struct latency_sources *from, json_t *notes)
{
	g_autoptr(Formula) f = NULL;
	char *lack = g_strdup(b->reason);
	struct error unused;

	if (b->text && b->latencies->len && formula_parse(b->text, &f, &unused) == 0)
		formula_free(latency_fill(f, from, notes, &lack));
	return lack;
}

void binding_refuse(struct binding *b, const char *reason)
{
	if (b->status != METRIC_AVAILABLE)
		return;
	b->status = METRIC_UNAVAILABLE;
	g_free(g_steal_pointer(&b->text));
	g_free(b->reason);
	b->reason = g_strdup(reason);
}

void binding_free(struct binding *b)
{
	g_ptr_array_unref(b->events);
	g_ptr_array_unref(b->latencies);
	g_free(b->reason);
	g_free(b->text);
	g_free(b);
}
