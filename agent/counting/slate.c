#include "agent/counting/slate.h"

#include <string.h>

#include "base/array.h"
#include "metrics/events.h"

struct slate *slate_new(const struct catalog *c)
{
	struct slate *s = g_new(struct slate, 1);
	struct error unused;

	*s = (struct slate){ c, ARRAY_OF(struct slate_event),
			     g_ptr_array_new_with_free_func((GDestroyNotify)binding_free) };
	slate_add_event(s, "cpu-clock", false, &unused);
	g_ptr_array_set_size(slate_at(s, SLATE_CLOCK)->shown, 0);
	return s;
}

/* The resolver refuses what no window can count. */
static int resolve(const struct slate *s, guint type, const char *text, struct event *out,
		   struct error *err)
{
	const struct generic_event *g = generic_event_find(text);
	const struct event *e = NULL;

	if (g && g->leaves_cpu) {
		*out = (struct event){ (char *)g->name, g->type, { g->config }, .scale = 1 };
		return 0;
	}

	int rc = resolver_find(s->catalog->resolvers->pdata[type], text, &e, err);

	if (rc == 0 && e->needs_slots)
		return error_set(err, -ENODEV, "it counts only in a group; use -M topdown");
	if (rc == 0)
		*out = *e;
	return rc;
}

int slate_find(const struct slate *s, const char *name)
{
	for (guint i = 0; i < s->events->len; i++)
		if (strcmp(slate_at(s, i)->name, name) == 0)
			return (int)i;
	return -1;
}

static void event_clear(struct slate_event *e)
{
	g_free(e->name);
	g_ptr_array_unref(e->shown);
	g_free(e->by_type);
	g_free(e->reason);
}

/* Fails if no kind of core has it, but fills it in all the same. */
static int describe_event(const struct slate *s, const char *text, struct slate_event *e,
			  struct error *err)
{
	const struct generic_event *generic = generic_event_find(text);
	guint types = s->catalog->types->len, found = 0;
	int rc = 0;

	*e = (struct slate_event){ .shown = g_ptr_array_new_with_free_func(g_free),
				   .by_type = g_new0(struct event, types) };
	for (guint t = 0; t < types; t++) {
		int one = resolve(s, t, text, &e->by_type[t], err);

		if (one == 0 && !found++)
			e->name = g_strdup(e->by_type[t].name);
		rc = one < 0 && rc != -ENODEV ? one : rc;
	}
	if (found && found < types)
		e->shortfall = "only one kind of core counts it";
	if (found)
		return 0;
	e->name = g_strdup(generic ? generic->name : text);
	e->reason = g_strdup(err->text);
	return rc;
}

static int too_many(struct error *err)
{
	return error_set(err, -EINVAL, "the limit is %d events at a time; ask for fewer",
			 SLATE_MAX_EVENTS);
}

int slate_add_event(struct slate *s, const char *text, bool named, struct error *err)
{
	struct slate_event e;
	int rc = describe_event(s, text, &e, err);
	int known = slate_find(s, e.name);
	bool is_wrong = named && rc < 0 && rc != -ENODEV;

	if (is_wrong || (known < 0 && s->events->len == SLATE_MAX_EVENTS)) {
		event_clear(&e);
		return is_wrong ? -EINVAL : too_many(err);
	}
	if (known < 0) {
		known = (int)s->events->len;
		g_array_append_val(s->events, e);
	} else {
		event_clear(&e);
	}

	struct slate_event *kept = slate_at(s, (guint)known);

	kept->named |= named;
	if (named || !kept->shown->len)
		g_ptr_array_add(kept->shown, g_utf8_make_valid(text, -1));
	return 0;
}

struct binder_ctx {
	const struct slate *slate;
	guint type;
};

static double bind_literal(void *ctx, const char *name)
{
	const struct binder_ctx *b = ctx;

	return core_type_literal(b->slate->catalog->types->pdata[b->type], name);
}

static int bind_event(void *ctx, const char *name, const char **counter, double *scale,
		      struct error *err)
{
	const struct binder_ctx *b = ctx;
	struct event e = { 0 };
	int rc = resolve(b->slate, b->type, name, &e, err);

	if (rc == 0) {
		*counter = e.name;
		*scale = e.scale;
	}
	return rc;
}

static struct binding *bind_for(const struct slate *s, guint type, const char *name)
{
	const struct core_type *core = s->catalog->types->pdata[type];
	struct bind_target target = { core->pmu, core->cpuid, bind_literal, bind_event,
				      &(struct binder_ctx){ s, type } };

	return metric_bind(s->catalog->library, name, &target);
}

/* Counts are summed over the kinds of core, so all that have the metric must have one formula. */
static struct binding *bind_for_all(const struct slate *s, const char *name)
{
	struct binding *chosen = bind_for(s, 0, name);

	for (guint t = 1; t < s->catalog->types->len; t++) {
		g_autoptr(Binding) other = bind_for(s, t, name);

		if (chosen->text && other->text && strcmp(chosen->text, other->text) != 0) {
			binding_refuse(chosen, "its formula differs between the kinds of core; "
					       "saccade record tells them apart");
			break;
		}
		if (!chosen->text && other->text) {
			binding_free(chosen);
			chosen = g_steal_pointer(&other);
		}
	}
	return chosen;
}

int slate_add_metric(struct slate *s, const char *name, struct error *err)
{
	struct binding *b = bind_for_all(s, name);
	int rc = 0;

	g_ptr_array_add(s->bindings, b);
	/* Its other events count even where it has no value itself. */
	for (guint i = 0; rc == 0 && i < b->events->len; i++)
		rc = slate_add_event(s, b->events->pdata[i], false, err);
	return rc;
}

void slate_list_latencies(const struct slate *s, GPtrArray *events)
{
	for (guint i = 0; i < s->bindings->len; i++) {
		const GPtrArray *used = ((const struct binding *)s->bindings->pdata[i])->latencies;

		for (guint e = 0; e < used->len; e++)
			if (!g_ptr_array_find_with_equal_func(events, used->pdata[e], g_str_equal,
							      NULL))
				g_ptr_array_add(events, used->pdata[e]);
	}
}

void slate_bind_metric(struct slate *s, const char *name)
{
	g_ptr_array_add(s->bindings, bind_for_all(s, name));
}

bool slate_can_show(const struct slate *s, const char *metric)
{
	g_autoptr(Binding) b = bind_for_all(s, metric);

	for (guint i = 0; i < b->events->len; i++)
		if (slate_find(s, b->events->pdata[i]) < 0)
			return false;
	return true;
}

const struct event *slate_event_on(const struct slate_event *e, guint type)
{
	return e->reason || !e->by_type[type].name ? NULL : &e->by_type[type];
}

bool slate_is_software(const struct slate_event *e, uint64_t config)
{
	const struct event *first = slate_event_on(e, 0);

	return first && first->type == PERF_TYPE_SOFTWARE && first->config[0] == config &&
	       !first->exclude_user && !first->exclude_kernel;
}

bool slate_refuse(struct slate_event *e, int rc)
{
	if (rc != -ENOENT && rc != -EINVAL && rc != -EOPNOTSUPP)
		return false;
	g_free(e->reason);
	e->reason = g_strdup(NOT_COUNTED);
	return true;
}

int slate_check_named(const struct slate *slate, struct error *err)
{
	ARRAY_EACH(const struct slate_event, e, slate->events) {
		if (e->named && e->reason)
			return error_set(err, -ENOTSUP, "cannot count %s: %s", e->name, e->reason);
	}
	return 0;
}

void slate_free(struct slate *s)
{
	if (!s)
		return;
	ARRAY_EACH(struct slate_event, e, s->events)
		event_clear(e);
	g_array_unref(s->events);
	g_ptr_array_unref(s->bindings);
	g_free(s);
}
