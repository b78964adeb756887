/* Counters that the kernel itself keeps to a scope, and that are read by system call. */
#pragma once

#include "agent/counting/commons.h"
#include "agent/counting/scope.h"
#include "agent/counting/slate.h"

struct direct;

/* Borrows all three, and marks the events that cannot be had. commons is for a host, or NULL. */
int direct_open(struct slate *slate, const struct scope *scope, struct commons *commons,
		struct direct **out, struct error *err);
/* As abacus_read(). */
void direct_read(struct direct *d, struct perf_count *counts);
/* Why all counts may be too low by now, or NULL. */
const char *direct_shortfall(const struct direct *d);
void direct_free(struct direct *d); /* accepts NULL */
