/*
 * perf's JSON files of metrics and of events. A path may be a folder of them, as perf keeps for
 * each CPU. All fail with -EINVAL.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Any JSON file, as people save it. flags are jansson's. */
int perf_json_load(const char *path, size_t flags, json_t **out, struct error *err);
/* Adds a struct metric for each. One with a bad formula is added too, with its mistake. */
int perf_json_metrics(const char *path, GPtrArray *metrics, struct error *err);
/* Adds a struct listed_event for each. */
int perf_json_events(const char *path, GPtrArray *events, struct error *err);
