/* Real recordings, merged into one batch to draw from. */
#pragma once

#include "batch/batch.h"

/* Which builds of a module a fleet has. */
enum origin {
	ORIGIN_NONE,    /* it has no identity */
	ORIGIN_KERNEL,  /* one for each kernel build */
	ORIGIN_IMAGE,   /* one for each base image */
	ORIGIN_SERVICE, /* one for each version of each service */
	ORIGIN_PROCESS, /* generated code without names */
	ORIGINS,
};

/* One recording's part of the stock. */
struct source {
	uint32_t first_sample, samples, first_event, events;
	double rate;
	GArray *overhead; /* of its fullest batch */
	uint32_t overhead_samples;
};

typedef struct stock {
	struct batch *all; /* with the first recording's settings */
	GArray *sources;   /* struct source */
	GArray *origins;   /* enum origin, for each module */
} Stock;

int stock_load(char **paths, struct stock **out, struct error *err);
void stock_free(struct stock *s);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stock, stock_free)
