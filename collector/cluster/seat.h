/*
 * The operator names the judge. The seat only keeps two from acting at once, as when that name is
 * changed, or given to two: the judge renews a paper, and nobody else acts while it does. No
 * collector that was not named ever takes over from one that it has seen at work. No system calls.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

#define SEAT_RENEWAL_NS (2 * SECOND)
#define SEAT_LAPSE_NS (10 * SECOND)

struct seat {
	const char *name, *id; /* this collector's; the second is of its data folder */
	bool is_named, may_take;

	json_t *paper; /* as last read, or NULL */
	int64_t changed_ns, renewed_ns;
};

/* Takes a reference to a paper that has changed. */
void seat_see(struct seat *s, json_t *paper, int64_t now_ns);
/* Time in which the paper could not be read says nothing about its holder. */
void seat_lose_sight(struct seat *s, int64_t now_ns);
bool seat_is_ours(const struct seat *s);
bool seat_is_taken(const struct seat *s, int64_t now_ns); /* by anyone */
const char *seat_holder(const struct seat *s);            /* or "" */
/* A new paper, if it is time to write one; or NULL. */
json_t *seat_renew(struct seat *s, int64_t now_ns);
json_t *seat_resign(const struct seat *s);
