/*
 * Weighted sums, and sums of products, over windows. They add up across batches and hosts, and
 * every estimate is made from them.
 *
 * Quantity 0 is a window's net length in nanoseconds; quantity i + 1 is its counter i.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MOMENTS_TIME 0
#define MOMENTS_MAX_QUANTITIES 16

/* What holds for all the windows of one group in one batch. */
struct window_context {
	double turn_share;
	double probe[MOMENTS_MAX_QUANTITIES];
	double probe_error[MOMENTS_MAX_QUANTITIES];
};

struct moments {
	size_t quantities;
	uint64_t windows;
	double max_weight;
	double time_pow4; /* sum of (w x0)^4: how few windows the variance rests on */
	double data[];    /* read through the functions below */
};

struct moments *moments_new(size_t quantities); /* release with g_free() */
/* raw holds each quantity as read, with the probe effect; raw[0] must exceed that. */
void moments_add(struct moments *m, const struct window_context *context, double period_ns,
		 const double *raw);
/* Adds from's quantity pick[i] to into's quantity i, as if each weight were times scale. */
void moments_merge(struct moments *into, const struct moments *from, const size_t *pick,
		   double scale);

/* For storage: all but the number of windows, and each product once. */
#define MOMENTS_FLAT(quantities) (2 + 3 * (quantities) + (quantities) * ((quantities) + 1) / 2)
#define MOMENTS_MAX_FLAT MOMENTS_FLAT(MOMENTS_MAX_QUANTITIES)
size_t moments_flatten(const struct moments *m, double *flat); /* returns how many */
void moments_add_flat(struct moments *m, uint64_t windows, const double *flat);

/* The estimated total of a quantity: the sum of w x. */
double moments_sum(const struct moments *m, size_t q);
/* The sum of (w xa)(w xb). */
double moments_product(const struct moments *m, size_t a, size_t b);
/* How far the total moves if the probe's time is off by one standard error. */
double moments_time_shift(const struct moments *m, size_t q);
/* How far it moves if the quantity's own probe effect is. */
double moments_count_shift(const struct moments *m, size_t q);
