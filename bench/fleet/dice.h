/* Seeded chance. GRand takes longer to seed than a batch takes to draw. */
#pragma once

#include <stdint.h>

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* SplitMix64's step: a number that stands for the pair. */
static inline uint64_t mix(uint64_t a, uint64_t b)
{
	uint64_t z = a + (b + 1) * GOLDEN;

	z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
	return z ^ z >> 31;
}

static inline uint64_t roll(uint64_t *dice)
{
	return mix(*dice += GOLDEN, 0);
}

static inline uint32_t roll_below(uint64_t *dice, uint32_t n)
{
	return (uint32_t)((roll(dice) >> 32) * n >> 32);
}

static inline double roll_between(uint64_t *dice, double low, double high)
{
	return low + (high - low) * (double)(roll(dice) >> 11) * 0x1p-53;
}

/* A whole number that is x on average. */
static inline uint32_t roll_round(uint64_t *dice, double x)
{
	return (uint32_t)(x + roll_between(dice, 0, 1));
}
