#include "agent/pmu/schedule.h"

#include <string.h>

#include "base/array.h"
#include "metrics/events.h"

struct planner {
	struct schedule *schedule;
	const struct core_type *type;
	struct resolver *resolver;
	const struct fit *fit;
	GPtrArray *base;    /* the events that every group has */
	GHashTable *usable; /* each event that works by itself, by its name */
};

/* Events that must share a group. */
struct need {
	GPtrArray *events;
	struct binding *binding; /* or else it is for the event that was named */
	const char *named;
};

static void note_missing(struct schedule *s, const char *name, const char *reason)
{
	if (schedule_why_not(s, name))
		return;

	struct missing_counter missing = { g_strdup(name), g_strdup(reason) };
	g_array_append_val(s->missing, missing);
}

static GPtrArray *joined(const GPtrArray *group, const GPtrArray *more)
{
	GPtrArray *all = g_ptr_array_copy((GPtrArray *)group, NULL, NULL);

	for (guint i = 0; i < more->len; i++)
		array_add_once(all, more->pdata[i]);
	return all;
}

static int find_event(struct planner *p, const char *name, const struct event **out,
		      struct error *err)
{
	int rc = resolver_find(p->resolver, name, out, err);

	if (rc == 0 && !g_hash_table_contains(p->usable, (*out)->name)) {
		g_autoptr(GPtrArray) alone = g_ptr_array_copy(p->base, NULL, NULL);

		array_add_once(alone, *out);
		rc = p->fit->test(p->fit, alone, err);
	}
	if (rc == 0)
		g_hash_table_insert(p->usable, (*out)->name, (void *)*out);
	return rc;
}

static int bind_event(void *ctx, const char *name, const char **counter, double *scale,
		      struct error *err)
{
	struct planner *p = ctx;
	const struct event *event;
	int rc = find_event(p, name, &event, err);

	if (rc == 0) {
		*counter = event->name;
		*scale = event->scale;
	} else if (generic_event_find(name)) {
		/* For the built-in metrics that were not chosen, but that reports show. */
		note_missing(p->schedule, name, err->text);
	}
	return rc == -ENOTSUP ? error_wrap(err, rc, "%s", name) : rc;
}

static double bind_literal(void *ctx, const char *name)
{
	return core_type_literal(((struct planner *)ctx)->type, name);
}

static int test(const struct planner *p, const GPtrArray *events, struct error *err)
{
	if (events->len > GROUP_MAX_EVENTS)
		return error_set(err, -ENOSPC, "a group's limit is %d counters", GROUP_MAX_EVENTS);
	return p->fit->test(p->fit, events, err);
}

/* Into the group that it adds the least to, or else a new one. */
static int place(struct planner *p, const GPtrArray *events, struct error *err)
{
	GPtrArray *groups = p->schedule->groups;

	for (guint added = 0; added <= events->len; added++) {
		for (guint g = 0; g < groups->len; g++) {
			GPtrArray *group = groups->pdata[g];
			g_autoptr(GPtrArray) all = joined(group, events);

			if (all->len - group->len == added && (!added || test(p, all, err) == 0)) {
				groups->pdata[g] = g_steal_pointer(&all);
				g_ptr_array_unref(group);
				return 0;
			}
		}
	}

	g_autoptr(GPtrArray) fresh = joined(p->base, events);
	int rc = test(p, fresh, err);

	if (rc < 0)
		return error_wrap(err, rc, "its %u events must be counted together", events->len);
	if (groups->len == SCHEDULE_MAX_GROUPS)
		return error_set(err, -ENOSPC, "the limit is %d groups of counters; ask for less",
				 SCHEDULE_MAX_GROUPS);
	g_ptr_array_add(groups, g_steal_pointer(&fresh));
	return 0;
}

static void need_metric(struct planner *p, struct binding *b, GArray *needs)
{
	g_ptr_array_add(p->schedule->bindings, b);
	if (b->status != METRIC_AVAILABLE)
		return;

	struct need need = { g_ptr_array_new(), b };
	for (guint i = 0; i < b->events->len; i++)
		g_ptr_array_add(need.events, g_hash_table_lookup(p->usable, b->events->pdata[i]));
	g_array_append_val(needs, need);
}

static void need_event(struct planner *p, const char *name, GArray *needs)
{
	const struct event *event;
	struct error err;

	if (find_event(p, name, &event, &err) < 0) {
		note_missing(p->schedule, name, err.text);
		return;
	}

	struct need need = { g_ptr_array_new(), .named = name };
	g_ptr_array_add(need.events, (void *)event);
	g_array_append_val(needs, need);
}

/* The largest first, since small ones fill gaps. */
static int by_size(const void *a, const void *b)
{
	return COMPARE(((const struct need *)b)->events->len,
		       ((const struct need *)a)->events->len);
}

static void place_all(struct planner *p, GArray *needs)
{
	g_array_sort(needs, by_size);
	ARRAY_EACH(struct need, need, needs) {
		struct error err;
		int rc = place(p, need->events, &err);

		if (rc < 0 && need->binding)
			binding_refuse(need->binding, err.text);
		else if (rc < 0)
			note_missing(p->schedule, need->named, err.text);
		g_ptr_array_unref(need->events);
	}
}

static void clear_missing(void *missing)
{
	g_free(((struct missing_counter *)missing)->name);
	g_free(((struct missing_counter *)missing)->reason);
}

static void add_to_base(struct planner *p, const char *generic)
{
	const struct event *event;
	struct error unused;

	if (resolver_find(p->resolver, generic, &event, &unused) == 0)
		g_ptr_array_add(p->base, (void *)event);
}

struct schedule *schedule_make(const struct catalog *c, guint type, const GPtrArray *metrics,
			       const struct fit *fit)
{
	struct schedule *s = g_new(struct schedule, 1);
	g_autoptr(GPtrArray) base = g_ptr_array_new();
	g_autoptr(GHashTable) usable = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GArray) needs = ARRAY_OF(struct need);
	struct planner p = {
		s, c->types->pdata[type], c->resolvers->pdata[type], fit, base, usable
	};
	struct bind_target target = { p.type->pmu, p.type->cpuid, bind_literal, bind_event, &p };

	*s = (struct schedule){ g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
				g_ptr_array_new_with_free_func((GDestroyNotify)binding_free),
				ARRAY_OF(struct missing_counter) };
	g_array_set_clear_func(s->missing, clear_missing);
	if (fit->triggers)
		add_to_base(&p, "cycles");
	add_to_base(&p, "page-faults");
	g_ptr_array_add(s->groups, g_ptr_array_copy(base, NULL, NULL));
	for (guint i = 0; i < metrics->len; i++)
		need_metric(&p, metric_bind(c->library, metrics->pdata[i], &target), needs);
	ARRAY_EACH(const struct mention, m, c->settings->events)
		need_event(&p, m->name, needs);
	place_all(&p, needs);
	return s;
}

const char *schedule_why_not(const struct schedule *s, const char *event)
{
	ARRAY_EACH(const struct missing_counter, m, s->missing) {
		if (strcmp(m->name, event) == 0)
			return m->reason;
	}
	return NULL;
}

GPtrArray *schedule_events(const struct schedule *s)
{
	GPtrArray *events = g_ptr_array_new();

	for (guint g = 0; g < s->groups->len; g++) {
		const GPtrArray *group = s->groups->pdata[g];

		for (guint i = 0; i < group->len; i++)
			array_add_once(events, group->pdata[i]);
	}
	return events;
}

void schedule_free(struct schedule *s)
{
	if (!s)
		return;
	g_ptr_array_unref(s->groups);
	g_ptr_array_unref(s->bindings);
	g_array_unref(s->missing);
	g_free(s);
}
