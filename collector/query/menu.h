/*
 * The metrics that a report shows, and how each set of counters yields them. Hosts differ in their
 * counters, and in the formulas that they sent under one name.
 */
#pragma once

#include <jansson.h>

#include "metrics/formula.h"
#include "metrics/moments.h"

/* Any agent can name metrics, and each is a figure in every row of every report. */
#define MENU_MAX_COLUMNS 512
#define MENU_NOT_ASKED "its counters were not asked for; see --metrics and --events"

/* How the windows and event samples of one set of counters serve one metric. */
struct serving {
	const struct formula *formula; /* NULL: its cores do not count the metric */
	const char *reason;            /* then, why */
	const char *core_type;         /* unless it counts alike on all cores, or is unknown */
	/* 0 in another group's turn. It makes the groups that serve add up to all the turns. */
	double weight;
	double turns;          /* the share of those that serve */
	const char *unsampled; /* why one of its counters has no event samples; or NULL */
	const char *precision; /* or else, of the last of them */
	bool exact;            /* whether none of them has skid */
	/* The set's quantities, as estimate_formula() orders them. */
	size_t pick[MOMENTS_MAX_QUANTITIES];
};

struct column {
	char *name;
	const char *unit;  /* or NULL */
	json_t *formulas;  /* an array of the texts that are in use */
	json_t *latencies; /* an array of latency_fill()'s notes */
	GArray *servings;  /* struct serving, by the number of the set */
};

typedef struct menu Menu;

struct menu *menu_new(void);
/* Has this sheet's latencies go before the agents' own. It may be NULL. */
void menu_calibrate(struct menu *m, json_t *sheet);
/* Numbers a cell's counters, and keeps a reference to them. */
guint menu_add_set(struct menu *m, json_t *counters);
/*
 * Once all sets are in: an array of struct column, which the menu keeps. It has the standard
 * metrics, those that were asked for, and a rate for each counter that none of those uses.
 */
const GArray *menu_columns(struct menu *m);
/* Likewise, a column for each counter's own rate, under the counter's name. */
const GArray *menu_counters(struct menu *m);
/* As a cell has it, by its number. */
const json_t *menu_set(const struct menu *m, guint set);
/* Why some host could not count this event; or NULL. */
const char *menu_why_missing(const struct menu *m, const char *event);
/* Whether there were more metrics than MENU_MAX_COLUMNS. */
bool menu_is_cut(const struct menu *m);
void menu_free(struct menu *m);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Menu, menu_free)
