/* Exact counts for `saccade stat`: from shared counters, or else from plain ones. */
#pragma once

#include "agent/counting/scope.h"
#include "agent/counting/slate.h"

struct abacus;

struct abacus_info {
	bool shared;
	char *why_plain;       /* unless it is shared */
	const char *why_alone; /* as commons_why_alone() */
	char *shortfall;       /* why all counts may be too low by now, or NULL */
};

/* Borrows both, and marks the events that cannot be had. Counting starts before it returns. */
int abacus_open(struct slate *slate, const struct scope *scope, bool plain, struct abacus **out,
		struct error *err);
/* Adds what has been counted since the last call: for each of the scope's rows, each event. */
void abacus_read(struct abacus *a, struct perf_count *counts);
const struct abacus_info *abacus_info(const struct abacus *a);
void abacus_free(struct abacus *a); /* accepts NULL */
