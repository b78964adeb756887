/* The profiler on a libuv loop. Every call and callback is on the loop's thread. */
#pragma once

#include <uv.h>

#include "agent/pipeline.h"

typedef struct agent Agent;

struct agent_opts {
	const struct catalog *catalog; /* with the settings; must outlive the agent */
	bool follow_some;              /* sample only what agent_follow() names */
	void (*on_batch)(void *ctx, const struct sealed_batch *batch); /* borrows it */
	void (*on_stopped)(void *ctx);                                 /* after the last batch */
	void *ctx;
	struct pods *pods; /* NULL outside Kubernetes */
};

/* Does all that can fail, and leaves nothing on a loop. */
int agent_open(const struct agent_opts *opts, struct agent **out, struct error *err);
/* Only before agent_start(), in an agent_changed_fn that succeeds, or after the loop has ended. */
const struct sampler_info *agent_info(const struct agent *a);
void agent_follow(struct agent *a, uint32_t pid, enum follow how);

void agent_start(struct agent *a, uv_loop_t *loop);
/* Has the next batch report that earlier ones were lost. */
void agent_count_drop(struct agent *a, uint64_t batches, uint64_t samples);
typedef void agent_changed_fn(void *ctx, const struct error *failure);
/*
 * Seals what is open, and samples by another catalog. It needs the old one until it calls `done`,
 * and takes no other change or stop until then. After a failure it samples nothing, and must be
 * changed again or stopped.
 */
void agent_change(struct agent *a, const struct catalog *catalog, agent_changed_fn *done,
		  void *ctx);
/* Seals what is open, and leaves the loop. May be called again. */
void agent_stop(struct agent *a);

/* Before agent_start(), or after the loop has ended. Accepts NULL. */
void agent_free(struct agent *a);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Agent, agent_free)
