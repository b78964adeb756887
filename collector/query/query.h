/* The query API, apart from HTTP: a name and parameters in, JSON out. docs/api.md describes it. */
#pragma once

#include "base/flags.h"
#include "collector/names/index.h"
#include "collector/store/store.h"

#define QUERY_SCHEMA 1
/* Fields of a row that no label can clash with. The first ends that of a key's file and line. */
#define SOURCE_SUFFIX ":source"
#define SELF_SHARE "share:self"
#define WEIGHT_COUNT "weight:count"

struct query {
	const char *name;
	const GArray *params; /* struct param */
	int64_t now_ns;
	int64_t default_age_ns; /* for a missing `since`; 0 means all that the store has */
	const struct index_source *indexes; /* for late names; or NULL */
	struct store *later_store;          /* where a diff finds its second side; or NULL */
};

/* Parameters have the names of these flags: those of every query, and those of one. */
/* A row's exact totals. No label can have this name. */
#define EXACT_FIELD "totals:exact"
/* The parameter's value is a sheet, as metrics/latency.h has it. The commands read the file. */
#define CALIBRATION_FLAG                                                                           \
	{                                                                                          \
		"calibration", 0, "FILE", "take the latencies for EVENT:R from this file"          \
	}

extern const struct flag selection_flags[];
extern const struct flag report_flags[];
extern const struct flag diff_flags[];
extern const struct flag flame_flags[];
extern const struct flag overhead_flags[];
extern const struct flag timeline_flags[];
extern const struct flag profile_flags[];

/* Fails with -EINVAL or -E2BIG where the asker must change the question. */
int query_run(struct store *store, const struct query *q, json_t **answer, struct error *err);
