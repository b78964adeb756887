#pragma once

#include <stdint.h>
#include <time.h>

#define US INT64_C(1000)
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec ts;

	clock_gettime(clock, &ts);
	return ts.tv_sec * SECOND + ts.tv_nsec;
}

/* The clock of BPF programs and of side-band records. */
static inline int64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static inline int64_t unix_ns(void)
{
	return clock_ns(CLOCK_REALTIME);
}

/* Clamped, since a file can claim any time. */
static inline int64_t timespec_ns(struct timespec t)
{
	const int64_t most = INT64_MAX / SECOND / 2;

	return (t.tv_sec < 0 ? 0 : t.tv_sec > most ? most : t.tv_sec) * SECOND + t.tv_nsec;
}

/* How far the times of files may lag. */
static inline int64_t coarse_tick_ns(void)
{
	struct timespec tick;

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return timespec_ns(tick);
}
