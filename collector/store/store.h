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

/* What ingest works out for each sample. An event sample has only the function. */
struct attribution {
	uint32_t function; /* in the batch's functions */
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
	/* An engine that gathers calls this, if it is set, once it has only to wait. */
	void (*on_wait)(void *ctx);
	void *ctx;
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
	bool exact;  /* also gives cells of exact totals; only with events, and by labels alone */
};

/* The name of the module whose frame is the root of a stack that is cut. */
#define CUT_MODULE "[cut]"
/* Starts the ID of one process's mapping of compiled code, whose names may come in a later batch.
 */
#define JIT_PREFIX "jit:"

/* A total that the store derives: the CPU time, times the share of its host's that was stolen. */
#define TOTAL_STEAL "steal"

/* The quantities of a cell of an exact total. Only their sums mean anything. */
enum exact_quantity {
	EXACT_CPU_NS,   /* of the label sets that have the total */
	EXACT_KNOWN_NS, /* the part of that in which it was counted */
	EXACT_AMOUNT,
	EXACT_QUANTITIES,
};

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
	 * It may also have "cpuid", "calibration", a sheet of latencies, and "totals", which is
	 * their shortfall if its batch has them. A cell of an exact total has only {"exact": name}.
	 */
	json_t *counters;
	size_t quantities;
	const struct moments *moments; /* NULL if it has none of the chosen windows */
	/* NULL without the grouping's events. Its time is that in which those were sampled. */
	const struct total *totals;
	bool exact;
};

/* The selected batches of one run of an agent. Its settings are those of the last. */
struct run {
	const char *host, *engine, *agent_version;
	json_t *labels;
	double rate, effective_rate, event_rate, probe_ns;
	int64_t window_ns, config_version, cpus;
	int64_t start_ns, end_ns;
	int64_t batches, batches_dropped;
	int64_t gaps; /* batches that never came, between the first and the last of the selected */
	double samples, wire_bytes, overhead_ns, capacity_ns;
	double budget_cores;
	json_t *shed; /* an array of names */
	struct batch_memory memory;
	bool postmarked; /* its agent says which batches it drops */
};

/* What was last heard from a host, whether or not its batch was taken. */
struct contact {
	const char *host;
	int64_t heard_ns; /* by the collector's clock */
	int64_t interval_ns;
	bool postmarked; /* or else the next two are unknown */
	int64_t skew_ns, waiting;
	bool selected; /* by its own labels */
};

/* Batches that were dropped or refused, and that the store lacks. */
struct drop_sum {
	const char *host, *reason;
	bool postmarked;
	int64_t batches;
};

/* Batches that are missing from a run, before one of the selected. */
struct run_gap {
	const char *host;
	int64_t since_ns; /* 0 at the start of the run, or of what retention has left of it */
	int64_t until_ns;
	int64_t batches, dropped; /* those of them that are in some drop_sum */
	bool postmarked;
};

/* All calls are about one snapshot. The first two are for every host, selected or not. */
struct delivery_request {
	void (*on_contact)(void *ctx, const struct contact *contact); /* in any time */
	void (*on_drops)(void *ctx, const struct drop_sum *sum);      /* reported in the range */
	void (*on_gap)(void *ctx, const struct run_gap *gap);         /* the newest first */
	void *ctx;
};

/* INT64_MAX is no limit. */
struct retention {
	int64_t detail_ns, hours_ns; /* the second is for hour roll-ups, if it is longer */
	int64_t max_bytes;
};

/* What one host may add to the store in an hour. */
struct quota {
	int64_t label_sets, names;
};

#define DEFAULT_QUOTA ((struct quota){ 1000000, 4000000 })

struct tending {
	int64_t unix_ns;
	int64_t elapsed_ns; /* since the last; data ages by nothing else */
	struct retention retention;
};

struct store_status {
	int64_t bytes;
	int64_t unrolled;        /* batches */
	int64_t expired;         /* batches, ever */
	int64_t detail_since_ns; /* batches that ended by then may be gone; or 0 */
	bool upgraded;           /* it began in a release that kept everything */
	const char *lack;        /* why answers may lack data that was acknowledged; or NULL */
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
typedef bool label_set_fn(void *ctx, json_t *labels); /* returns whether to go on */
typedef void module_fn(void *ctx, const struct batch_module *module);

typedef struct store {
	const struct store_ops *ops;
	struct quota quota; /* may be set before the first batch */
	bool gathers; /* add waits for other batches to come, so it wants many callers at once */
} Store;

struct store_ops {
	/*
	 * All of it, durably, or nothing. A batch that is already there is not added again. Fails
	 * with -ESTALE if it is too old to tell, and with -EDQUOT if its host is past its quota.
	 * Any operation may fail with -EHOSTDOWN while a database is away.
	 */
	int (*add)(struct store *s, const struct arrival *a, bool *duplicate, struct error *err);
	/* Fails with -E2BIG if there would be over MAX_CELLS. Any query may fail with -ETIME. */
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

	int (*deliveries)(struct store *s, const struct selection *sel,
			  const struct delivery_request *request, struct error *err);

	/* Every module that any batch has had, the oldest first. An ID may come several times. */
	int (*modules)(struct store *s, module_fn *fn, void *ctx, struct error *err);

	/* From one thread: does a little of the rolling up and removing that is due. */
	int (*tend)(struct store *s, const struct tending *t, bool *more, struct error *err);
	/* Does not wait for any other operation. */
	struct store_status (*status)(struct store *s);
	/* Ends the queries under way, and any later ones. */
	void (*interrupt)(struct store *s);
	void (*close)(struct store *s);
};

/* Creates the file if need be. A NULL path gives a store in memory, for one thread. */
int store_open_sqlite(const char *path, struct store **out, struct error *err);

/* Copies a store that may be in use, as it is at one moment, into a new file. */
int store_copy_sqlite(const char *from, const char *to, struct error *err);

static inline void store_close(struct store *s)
{
	if (s)
		s->ops->close(s);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)
