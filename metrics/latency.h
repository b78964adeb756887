/*
 * Retirement latencies: EVENT:R in a formula. They are no counters, so they stay in a bound formula
 * as names, and get their values just before it is evaluated.
 *
 * A sheet is what a calibration file says, as JSON:
 *   {"file": its name, "cpu": a cpuid without the stepping, "means": {EVENT: cycles}}
 */
#pragma once

#include <jansson.h>

#include "metrics/formula.h"

#define LATENCY_SUFFIX ":R"
#define LATENCY_SHEETS 2

/* A new string: the event whose latency the name stands for. NULL if it is no latency. */
char *latency_event(const char *name);

/* In the order in which they are asked. Each may be NULL. */
struct latency_sources {
	const json_t *live; /* by event, an object with a "value", or with the "reason" for none */
	const json_t *sheets[LATENCY_SHEETS];
	const char *cpuid; /* of the host that counted */
};

/* Whether the sheet is known to be from another model. */
bool latency_sheet_is_foreign(const json_t *sheet, const char *cpuid);

/*
 * A new formula without latencies, or NULL with *lack, a new reason. Appends to notes, unless it
 * has the like, {"event", "value", "source"} for each latency. The source is "live", "calibration",
 * "fallback" where the formula did without, or null.
 */
struct formula *latency_fill(const struct formula *f, const struct latency_sources *from,
			     json_t *notes, char **lack);
bool latency_is_in(const struct formula *f);
/* One of those notes as a new sentence, or NULL if the latency was lacking. */
char *latency_explain(const json_t *note);
