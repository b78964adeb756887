/* The hosts that have lately polled or sent batches. Times are on a steady clock. */
#pragma once

#include "collector/rollout/judge.h"
#include "collector/rollout/versions.h"

#define MEMBERS_MAX 50000
#define MEMBERS_MAX_BYTES (96 << 20)

/* One host under its agent's present and previous releases, with the same settings. */
struct upgrade {
	char *previous; /* NULL if none was seen */
	int64_t at_ns, version;
	struct vitals before, after;
};

struct member {
	char *name;
	struct poll *poll; /* its last; NULL from an agent that takes no pushes yet */
	int64_t polled_ns, beat_ns;
	int64_t polled_unix_ns; /* by the collector that got it */

	char *agent_version; /* or NULL */
	int64_t past_version;
	struct vitals past; /* under that version of the settings; it fades */
	struct upgrade upgrade;

	bool is_watched; /* by the rollout under way */
	struct witness witness;
};

struct members {
	GHashTable *by_name;
	GPtrArray *all;
	size_t bytes;
	unsigned int room; /* times the two limits */
};

#define MEMBERS_EACH(m, members)                                                                   \
	for (struct member * (m), **at_ = (struct member **)(members)->all->pdata;                 \
	     at_ && at_ < (struct member **)(members)->all->pdata + (members)->all->len &&         \
	     ((m) = *at_);                                                                         \
	     at_++)

void members_init(struct members *all);
void members_clear(struct members *all);
/* Adds the host if it is new; NULL if there is no room. */
struct member *members_get(struct members *all, const char *name);
/* Takes the poll. Fails with -ENOSPC. */
int members_take_poll(struct members *all, struct poll *poll, struct instant now,
		      struct error *err);
/* Forgets those that have been gone for long. */
void members_sweep(struct members *all, int64_t now_ns);

/* For a typical batch under settings that are meant to last. */
void member_remember(struct member *m, const struct beat *beat, int64_t now_ns);
/* Whether its batches have stopped, looking back no further than since_ns. */
bool member_is_silent(const struct member *m, int64_t since_ns, int64_t now_ns);
/* Whether a push would reach it now, as far as is known. */
bool member_is_listening(const struct member *m, int64_t now_ns);
int64_t member_interval_ns(const struct member *m);
