/* What `stat` and `calibrate` share: whom to count, and the wait until that is over. */
#pragma once

#include "agent/counting/scope.h"
#include "agent/counting/stopwatch.h"
#include "agent/signals.h"
#include "cli/target.h"

extern const struct flag session_flags[];

struct session {
	struct scope scope;
	int64_t duration_ns; /* 0: no limit */
	struct target target;

	/* The caller's to set before session_run(). */
	int64_t interval_ns; /* or 0 */
	/* After each interval, and at the end. Returns false to stop. May be NULL. */
	bool (*on_interval)(void *ctx, bool is_last);
	void *ctx;
	struct stopwatch *stopwatch; /* or NULL; the session frees it */

	struct stop_signals signals;
	uv_timer_t limit, interval, drain;
	int64_t start_ns, intervals;
	bool ended;
};

/* Fails with -EINVAL for a mistake, and otherwise if a cgroup is missing. */
int session_read(struct session *s, const struct args *args, struct error *err);
/* Finds the process, or has the command wait, and completes the scope. */
int session_open(struct session *s, struct error *err);
/* Returns once a command has ended, and s->target.status is its status. */
int session_run(struct session *s, struct error *err);
void session_clear(struct session *s);
