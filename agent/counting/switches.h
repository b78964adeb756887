/* Shared counters, read at each context switch: the owner's side of bpf/counting.bpf.c. */
#pragma once

#include "agent/counting/scope.h"
#include "agent/counting/slate.h"
#include "agent/sampler/sampler.h"
#include "bpf/counting.h"

struct switches;

/* counts has one for each of the slate's events. */
typedef void account_fn(void *ctx, const struct account_key *key, const struct perf_count *counts);

/* Borrows both, and marks the events that cannot be had. Counting starts before it returns. */
int switches_open(struct slate *slate, const struct scope *scope, struct switches **out,
		  struct error *err);
/* Ends every CPU's slice, and takes what has been counted since the last call. */
void switches_flush(struct switches *s);
/* Gives out what that took. */
void switches_drain(struct switches *s, account_fn *fn, void *ctx);
struct counting_usage switches_usage(const struct switches *s);
/* As commons_why_alone(). */
const char *switches_why_alone(const struct switches *s);
uint64_t switches_map_bytes(const struct switches *s);

/* For services: the memberships that are new. Those of a flush have come when it returns. */
void switches_introduce(struct switches *s, membership_fn *fn, void *ctx);
volatile __u64 *switches_admissions(struct switches *s);

void switches_free(struct switches *s); /* accepts NULL */
