/* Definitions of metrics: the built-in ones and users' own. */
#pragma once

#include "metrics/formula.h"

#define METRIC_MAX_NAME 128

struct builtin_metric {
	const char *name, *formula, *about;
	bool standard; /* counted by default, and in every report */
};

/* Those that are the same on every CPU. Ends with a NULL name. */
extern const struct builtin_metric builtin_metrics[];

/* As perf's JSON has it. All but the name and the formula may be NULL. */
struct metric_source {
	const char *name, *formula, *about;
	const char *groups;     /* separated by semicolons */
	const char *pmu;        /* the only one that it is for */
	const char *scale_unit; /* such as 100% or 1MB/s */
	const char *origin;     /* the file that it is from, for messages */
};

typedef struct metric {
	char *name, *text, *about, *pmu, *unit, *origin;
	char **groups;
	double scale;
	struct formula *formula; /* NULL with a mistake or a lack */
	char *mistake;           /* with its origin, name and column */
	char *lack;              /* why a built-in one has no formula for this CPU */
	bool builtin;
} Metric;

/* Never fails: a bad definition is kept with its mistake, so that it can be listed. */
struct metric *metric_new(const struct metric_source *source);
/* A new message: the metric's origin and name, and then text. */
char *metric_blame(const struct metric *m, const char *text);
/* Gives it a mistake in place of its formula. */
void metric_spoil(struct metric *m, const char *text);
/* Gives it one more owner, who frees it too. */
struct metric *metric_share(struct metric *m);
void metric_free(struct metric *m);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Metric, metric_free)

/* "cache_misses_per_ms": the metric that shows an event which no other uses. */
char *metric_rate_name(const char *event);
struct formula *metric_rate_formula(const char *event);
