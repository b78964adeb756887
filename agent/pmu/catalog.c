#include "agent/pmu/catalog.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/log.h"
#include "metrics/bind.h"
#include "metrics/cpuid.h"
#include "metrics/topdown.h"

static void define_all(struct catalog *c)
{
	const struct settings *s = c->settings;

	for (guint i = 0; i < c->types->len; i++) {
		const struct core_type *type = c->types->pdata[i];

		topdown_define(type->cpuid, type->pmu, c->library, c->builtin_events);
		g_ptr_array_add(c->resolvers, resolver_new(type, c->listed));
	}
	if (cpuid_is_intel(((struct core_type *)c->types->pdata[0])->cpuid))
		listed_events_add_intel(c->builtin_events);
	g_ptr_array_extend(c->listed, c->builtin_events, NULL, NULL);
	g_ptr_array_extend(c->listed, s->listed_events, NULL, NULL);
	for (guint i = 0; i < s->definitions->len; i++)
		library_borrow(c->library, s->definitions->pdata[i]);
}

/* So that a formula can use the name that -e cpu/..,name=X/ gives. Mistakes are told later. */
static void learn_named_events(const struct catalog *c)
{
	const struct event *event;
	struct error unused;

	for (guint i = 0; i < c->resolvers->len; i++)
		ARRAY_EACH(const struct mention, m, c->settings->events)
			resolver_find(c->resolvers->pdata[i], m->name, &event, &unused);
}

static bool is_named(const struct settings *s, const char *event)
{
	ARRAY_EACH(const struct mention, m, s->events) {
		if (generic_event_find(m->name) == generic_event_find(event))
			return true;
	}
	return false;
}

static int choose(struct catalog *c, struct error *err)
{
	const struct settings *s = c->settings;

	ARRAY_EACH(const struct mention, m, s->metrics) {
		if (library_select(c->library, m->name, c->chosen, err) < 0)
			return error_wrap(err, -EINVAL, "%s", m->place);
	}
	if (s->metrics->len)
		return 0;
	for (const struct builtin_metric *b = builtin_metrics; b->name; b++) {
		const struct metric *m = library_find(c->library, b->name, "cpu");

		/* So that -e dTLB-load-misses shares a group with instructions, for dtlb_mpki. */
		if (b->standard || (m->builtin && is_named(s, m->formula->names->pdata[0])))
			library_select(c->library, b->name, c->chosen, err);
	}
	for (guint i = 0; i < s->definitions->len; i++)
		library_select(c->library, ((struct metric *)s->definitions->pdata[i])->name,
			       c->chosen, err);
	return 0;
}

int catalog_open(const struct settings *settings, const char *root, struct catalog **out,
		 struct error *err)
{
	g_autoptr(Catalog) c = g_new(struct catalog, 1);

	*c = (struct catalog){
		.settings = settings,
		.types = core_types_read(root),
		.resolvers = g_ptr_array_new_with_free_func((GDestroyNotify)resolver_free),
		.library = library_new(),
		.chosen = g_ptr_array_new(),
		.listed = g_ptr_array_new(),
		.builtin_events = g_ptr_array_new_with_free_func((GDestroyNotify)listed_event_free),
	};
	define_all(c);
	learn_named_events(c);

	int rc = choose(c, err);
	if (rc == 0)
		*out = g_steal_pointer(&c);
	return rc;
}

/* On a hybrid CPU, one kind of core that understands it is enough. */
static int check_event(const struct catalog *c, const struct mention *m, struct error *err)
{
	for (guint i = 0; i < c->resolvers->len; i++) {
		const struct event *event;
		int rc = resolver_find(c->resolvers->pdata[i], m->name, &event, err);

		if (rc == 0 || rc == -ENODEV)
			return 0;
	}
	return error_wrap(err, -EINVAL, "%s", m->place);
}

static double no_literal(void *ctx, const char *name)
{
	return NAN;
}

static int any_event(void *ctx, const char *name, const char **counter, double *scale,
		     struct error *err)
{
	*counter = name;
	*scale = 1;
	return 0;
}

static int check_metric(const struct catalog *c, const char *name, struct error *err)
{
	for (guint i = 0; i < c->types->len; i++) {
		const struct core_type *type = c->types->pdata[i];
		struct bind_target anywhere = { type->pmu, type->cpuid, no_literal, any_event };
		g_autoptr(Binding) b = metric_bind(c->library, name, &anywhere);

		if (b->status == METRIC_INVALID)
			return error_set(err, -EINVAL, "%s", b->reason);
	}
	return 0;
}

int catalog_check_metrics(const struct catalog *c, struct error *err)
{
	const json_t *sheet = c->settings->calibration;
	const char *cpuid = ((struct core_type *)c->types->pdata[0])->cpuid;
	int rc = 0;

	if (c->chosen->len > CATALOG_MAX_CHOSEN)
		return error_set(
			err, -EINVAL,
			"that is %u metrics, and the limit is %d at a time; choose some with -M",
			c->chosen->len, CATALOG_MAX_CHOSEN);
	for (guint i = 0; rc == 0 && i < c->chosen->len; i++)
		rc = check_metric(c, c->chosen->pdata[i], err);
	if (rc == 0 && latency_sheet_is_foreign(sheet, cpuid))
		log_warn(
			"%s is from another CPU model, %s, and this is %s; figures that use it say so",
			text_at(sheet, "file"), text_at(sheet, "cpu"), cpuid);
	return rc;
}

int catalog_check(const struct catalog *c, struct error *err)
{
	const struct settings *s = c->settings;

	if (s->window_cycles && !((struct core_type *)c->types->pdata[0])->folder)
		return error_set(err, -EINVAL,
				 "window: " NO_PMU " to count cycles; give a time, like 100us");
	ARRAY_EACH(const struct mention, m, s->events) {
		if (check_event(c, m, err) < 0)
			return -EINVAL;
	}
	ARRAY_EACH(const struct mention, m, s->total_events) {
		if (!generic_event_find(m->name) && check_event(c, m, err) < 0)
			return -EINVAL;
	}
	return catalog_check_metrics(c, err);
}

void catalog_free(struct catalog *c)
{
	if (!c)
		return;
	g_ptr_array_unref(c->resolvers);
	g_ptr_array_unref(c->types);
	g_ptr_array_unref(c->chosen);
	g_ptr_array_unref(c->listed);
	g_ptr_array_unref(c->builtin_events);
	library_free(c->library);
	g_free(c);
}
