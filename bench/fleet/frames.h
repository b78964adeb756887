/* Copies stacks from the stock into a batch, with only the functions and modules that they use. */
#pragma once

#include "bench/fleet/stock.h"

struct frames;

struct frames *frames_new(const struct stock *stock);
void frames_free(struct frames *f);

/*
 * Later stacks go to b, and are of these builds, one for each origin. Successive calls for one
 * batch share the modules and functions of equal builds.
 */
void frames_aim(struct frames *f, struct batch *b, const uint64_t builds[ORIGINS]);
/* Only for speed: the stock's node will soon be copied. */
void frames_expect(const struct frames *f, uint32_t node);
/* The batch's node for the stock's. The batch borrows the stock's names. */
uint32_t frames_copy(struct frames *f, uint32_t node);
