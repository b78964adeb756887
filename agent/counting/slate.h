/* The events of an exact count, and the metrics over them. Unlike windows, they need no groups. */
#pragma once

#include "agent/pmu/catalog.h"
#include "metrics/bind.h"

#define SLATE_MAX_EVENTS 64
#define SLATE_CLOCK 0 /* the first event, which is always there */

struct slate_event {
	char *name;            /* as formulas have it */
	GPtrArray *shown;      /* the names that it was asked for by */
	bool named;            /* by the user, and so it must work */
	struct event *by_type; /* for each kind of core; without a name where that lacks it */
	char *reason;          /* why it is not counted, or NULL */
	const char *shortfall; /* why its count may be too low, or NULL */
};

typedef struct slate {
	const struct catalog *catalog;
	GArray *events;      /* struct slate_event */
	GPtrArray *bindings; /* struct binding */
} Slate;

/* Borrows the catalog. */
struct slate *slate_new(const struct catalog *c);
/* Both fail with -EINVAL for a mistake. An event that this host lacks only gets its reason. */
int slate_add_event(struct slate *s, const char *text, bool named, struct error *err);
int slate_add_metric(struct slate *s, const char *name, struct error *err);
/* Without its events. */
void slate_bind_metric(struct slate *s, const char *name);
/* Adds, once each, the events whose latencies its metrics use. It keeps the names. */
void slate_list_latencies(const struct slate *s, GPtrArray *events);
/* Whether a built-in metric would need no further events. */
bool slate_can_show(const struct slate *s, const char *metric);

static inline struct slate_event *slate_at(const struct slate *s, guint i)
{
	return &g_array_index(s->events, struct slate_event, i);
}

/* By its name in formulas; or -1. */
int slate_find(const struct slate *s, const char *name);
/* For whoever opens it. NULL if it is not counted on that kind of core. */
const struct event *slate_event_on(const struct slate_event *e, guint type);
/* Whether it is this one of the kernel's own events, in all modes. */
bool slate_is_software(const struct slate_event *e, uint64_t config);
/* Takes the errno of a failed opening. Returns false if that is no fault of the event. */
bool slate_refuse(struct slate_event *e, int rc);
/* Fails if an event that the user named is not counted. */
int slate_check_named(const struct slate *slate, struct error *err);

void slate_free(struct slate *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Slate, slate_free)
