/*
 * Where batches are kept. An engine takes whole batches and answers with sums; names for nameless
 * functions, ratios and intervals are the query layer's work, and so the same for every engine.
 *
 * All operations may run on several threads at once. Callbacks borrow what they are given.
 */
#pragma once

#include "batch/postmark.h"
#include "collector/store/selection.h"
#include "collector/store/tally.h"
#include "metrics/moments.h"
#include "metrics/totals.h"

/* What ingest works out for each sample. An event sample has only the function and the leaf. */
struct attribution {
	uint32_t function, leaf; /* in the batch's functions */
	bool in_kernel;
	bool cut; /* its stack lacks the outermost callers */
	/* The share of its thread's other samples that have the same function; NAN if it has none.
	 */
	float thread_share;
	/* The CPU time that its window stands for, among kept windows and among valid ones. */
	int64_t kept_us, valid_us;
};

/* How a batch came. */
struct receipt {
	size_t wire_bytes;
	int64_t received_ns;
	const struct postmark *postmark; /* NULL from a recording */
};

struct arrival {
	const struct batch *batch;
	const struct attribution
		*attributions; /* one for each sample, then for each event sample */
	/* For each group in turn, BATCH_MAX_COUNTERS of them: what a further event sample would
	 * weigh. */
	const double *weights;
	struct receipt receipt;
};

enum window_choice {
	WINDOWS_NONE,
	WINDOWS_KEPT,
	WINDOWS_VALID,
};

/* What must be the same for two samples to share a cell. */
struct grouping {
	bool function, leaf, stack;
	const char *const *labels; /* NULL-terminated */
	int64_t step_ns;           /* or 0 */
	enum window_choice windows;
	bool events; /* must be set with any windows */
};

/* The name of the module whose frame is the root of a stack that is cut. */
#define CUT_MODULE "[cut]"
/* Starts the ID of one process's mapping of compiled code, whose names may come in a later batch.
 */
#define JIT_PREFIX "jit:"

struct function_name {
	/*
	 * "" if unknown. A nameless one in a JIT module has the name that any batch gave to its
	 * module and start, unless batches disagree.
	 */
	const char *name;
	const char *module;
	uint64_t start;
	const char *module_id;
	bool kernel;
};

/* An engine may split what the grouping would put together; the query layer merges cells. */
struct cell {
	int64_t time_ns; /* the start of its step */
	json_t *labels;  /* an object, with those of the grouping's labels that the samples have */
			 /* Like the labels, each function is one object throughout a scan. */
	const struct function_name *function, *leaf;
	const struct function_name *const *stack; /* the leaf first */
	size_t depth;

	struct tally tally;
	/*
	 * The group, as the same object in every cell of one scan that has it:
	 *   {"counters": [name, ..], "share": of the turns, "schedule": {..}}
	 * Its counters order the quantities. Its schedule is all that its kind of core counts:
	 *   {"core_type": name, "groups": [{"counters": [..], "share": ..}, ..],
	 *    "metrics": [{"name", "formula", "unit", "reason"}, ..], "missing": {name: reason},
	 *    "sampled": {name: precision}, "unsampled": {name: reason}}
	 */
	json_t *counters;
	size_t quantities;
	const struct moments *moments; /* NULL if it has none of the chosen windows */
	/* NULL without the grouping's events. Its time is that in which those were sampled. */
	const struct total *totals;
};

/* The selected batches of one run of an agent. Its settings are those of the last. */
struct run {
	const char *host, *engine, *agent_version;
	json_t *labels;
	double rate, effective_rate, event_rate, probe_ns;
	double lowest_rate, highest_rate; /* in effect in any of the batches */
	int64_t window_ns, config_version, cpus;
	int64_t start_ns, end_ns;
	int64_t batches, batches_dropped;
	int64_t gaps; /* batches that never came, between the first and the last of the selected */
	double samples, wire_bytes, overhead_ns, capacity_ns;
	double budget_cores;
	json_t *shed; /* an array of names */
	struct batch_memory memory;
};

/* The batches that have the same labels of their own, and start in the same period. */
struct slot {
	int64_t time_ns; /* the period's start; 0 without a step */
	json_t *labels;  /* one object throughout a scan */
};

struct usage_sum {
	double batches, samples, wire_bytes, capacity_ns;
	double steps; /* the governor's */
	/* Of the batches with a budget: the CPU time that it allowed, their length and capacity. */
	double budget_ns, budgeted_ns, budgeted_capacity_ns;
	double capacity_with_memory_ns; /* of the batches that report it */
	struct batch_memory memory;     /* each figure's highest */
};

struct overhead_sum {
	const char *kind;
	const char *stage; /* or "" */
	int cpu;           /* -1: not on one CPU */
	bool measured;
	double count, time_ns;
};

struct loss_sum {
	const char *reason;
	bool samples;
	double count;
};

struct host_step {
	int64_t time_ns;
	const char *host, *action, *subject;
	double before, after;
	const char *reason;
};

/* All calls are about one snapshot, so no cost comes without the capacity that it is part of. */
struct bill_request {
	int64_t step_ns; /* or 0 */
	int64_t most_steps;
	void (*on_usage)(void *ctx, struct slot slot, const struct usage_sum *sum);
	void (*on_overhead)(void *ctx, struct slot slot, const struct overhead_sum *sum);
	void (*on_loss)(void *ctx, struct slot slot, const struct loss_sum *sum);
	void (*on_step)(void *ctx, const struct host_step *step); /* the newest, oldest first */
	void *ctx;
};

#define MAX_CELLS 1000000
#define TOO_MANY_CELLS                                                                             \
	"the answer would pass the limit of " G_STRINGIFY(                                         \
		MAX_CELLS) " rows; ask for less time, fewer keys or a longer step"

typedef void cell_fn(void *ctx, const struct cell *cell);
typedef void run_fn(void *ctx, const struct run *run);
typedef void loss_fn(void *ctx, const struct loss_sum *sum);
typedef void label_set_fn(void *ctx, json_t *labels);
typedef void module_fn(void *ctx, const struct batch_module *module);

typedef struct store {
	const struct store_ops *ops;
} Store;

struct store_ops {
	/* All of it, durably, or nothing. A batch that is already there changes nothing. */
	int (*add)(struct store *s, const struct arrival *a, bool *duplicate, struct error *err);
	/* Fails with -E2BIG if there would be over MAX_CELLS. */
	int (*cells)(struct store *s, const struct selection *sel, const struct grouping *by,
		     cell_fn *fn, void *ctx, struct error *err);

	/*
	 * These cover whole batches: those that overlap the time range, and whose own labels, or
	 * some sample's, match. Runs come in the order in which they ended.
	 */
	int (*runs)(struct store *s, const struct selection *sel, run_fn *fn, void *ctx,
		    struct error *err);
	int (*bill)(struct store *s, const struct selection *sel,
		    const struct bill_request *request, struct error *err);
	int (*losses)(struct store *s, const struct selection *sel, loss_fn *fn, void *ctx,
		      struct error *err);
	int (*label_sets)(struct store *s, const struct selection *sel, label_set_fn *fn, void *ctx,
			  struct error *err);

	/* Every module that any batch has had, the oldest first. An ID may come several times. */
	int (*modules)(struct store *s, module_fn *fn, void *ctx, struct error *err);

	void (*close)(struct store *s);
};

/* Creates the file if need be. A NULL path gives a store in memory, for one thread. */
int store_open_sqlite(const char *path, struct store **out, struct error *err);

static inline void store_close(struct store *s)
{
	if (s)
		s->ops->close(s);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)
