/* Pushed settings, from the operator's file to each host. Thread-safe; all its JSON is new. */
#pragma once

#include "base/clock.h"
#include "collector/rollout/draft.h"

typedef struct helm Helm;

static inline struct instant instant_now(void)
{
	return (struct instant){ monotonic_ns(), unix_ns() };
}

/* Without a folder nothing is kept, and nothing is logged. */
int helm_open(const char *dir, struct instant now, struct helm **out, struct error *err);
void helm_free(struct helm *h);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Helm, helm_free)

/* Takes the poll. Fails with -ENOSPC. */
int helm_poll(struct helm *h, struct poll *poll, struct instant now, struct error *err);
/* {"tag", "layers"} for a host that has polled, or NULL if that is the offer with this tag. */
json_t *helm_offer(struct helm *h, const char *host, const char *tag, struct instant now);
/* Changes whenever an offer may have. */
uint64_t helm_generation(const struct helm *h);
void helm_beat(struct helm *h, const struct beat *beat, struct instant now);
/* Judges, expires and saves what is due. Call it about twice a second. */
void helm_tick(struct helm *h, struct instant now);

/*
 * These two fail with -EINVAL for a wrong request, -EBUSY for a conflict, -ENODATA if there is
 * nothing to act on, and -EIO. Nothing has changed then.
 */
int helm_push(struct helm *h, const struct push_request *request, struct instant now,
	      json_t **answer, struct error *err);
/* The number 0 means the version that is baking, or else the newest current one. */
int helm_rollback(struct helm *h, int64_t number, struct author by, struct instant now,
		  json_t **answer, struct error *err);

json_t *helm_status(struct helm *h, size_t most_hosts, struct instant now);
/* The newest first; or, unless the number is 0, only that version, with its series. */
json_t *helm_history(struct helm *h, int64_t number, size_t most, struct instant now);
json_t *helm_upgrades(struct helm *h, struct instant now);
/* Appends series for Prometheus. */
void helm_describe(struct helm *h, struct instant now, GString *out);

/* The rest are for a helm without a folder, that is one of several. */

/* Only one that judges may be given pushes and rollbacks. The others adopt what it saves. */
void helm_set_judging(struct helm *h, bool is_judging, struct instant now);
/* Fails with -EBADMSG. One that judges adopts only versions that it lacks. */
int helm_adopt(struct helm *h, const json_t *record, struct instant now, struct error *err);
/* An array of the records that have changed; with_progress adds the one that bakes. */
json_t *helm_take_unsaved(struct helm *h, bool with_progress);
void helm_mark_unsaved(struct helm *h, int64_t number);
/* Takes a poll that another collector got, unless the host has since made a later one. */
void helm_hear_poll(struct helm *h, struct poll *poll, struct instant then);
