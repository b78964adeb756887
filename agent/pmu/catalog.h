/* The events and metrics that this host and the settings know of, and those that are asked for. */
#pragma once

#include "agent/pmu/resolver.h"
#include "metrics/library.h"
#include "settings/settings.h"

/* The most that can be counted at a time. Each is a column of every report. */
#define CATALOG_MAX_CHOSEN 128

typedef struct catalog {
	const struct settings *settings;
	GPtrArray *types;     /* struct core_type */
	GPtrArray *resolvers; /* one for each type */
	struct library *library;
	GPtrArray *chosen; /* the names of the metrics to count */
	GPtrArray *listed, *builtin_events;
} Catalog;

/* Borrows the settings. root is as for cpus_read(). Fails with -EINVAL for an unknown metric. */
int catalog_open(const struct settings *settings, const char *root, struct catalog **out,
		 struct error *err);
/* Fails with -EINVAL if what is asked for has a mistake, or cannot be meant for this host. */
int catalog_check(const struct catalog *c, struct error *err);
/* The same, of the metrics alone. */
int catalog_check_metrics(const struct catalog *c, struct error *err);
void catalog_free(struct catalog *c); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Catalog, catalog_free)
