/* The host's own settings with some layers on them, checked as far as that opens no counter. */
#pragma once

#include "agent/pmu/catalog.h"
#include "agent/push/holdings.h"

typedef struct tuning {
	json_t *layers, *overridden;
	struct settings settings;
	struct catalog *catalog;
} Tuning;

/* The best that is on offer. It refuses layers until the rest pass, and fails only without any. */
int tuning_choose(const struct settings *local, struct holdings *h, double now, struct tuning **out,
		  struct error *err);
/* Refuses and logs the layer that the failure is most likely from. False if it has none. */
bool tuning_refuse(const struct tuning *t, struct holdings *h, const struct error *failure);
/* What a poll tells the collector of this host; docs/api.md has the fields. */
json_t *tuning_report(const struct tuning *t, const struct settings *local,
		      const struct holdings *h);
void tuning_free(struct tuning *t); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tuning, tuning_free)
