/*
 * Reads all that an SQLite store holds, for another engine. After a failure its calls give nothing,
 * and dump_result() tells the cause. Ages are by the store's clock, and callbacks borrow.
 */
#pragma once

#include "collector/store/cells.h"
#include "collector/store/observations.h"
#include "collector/store/rollup.h"

typedef struct dump Dump;

struct dump_summary {
	uint64_t fingerprint; /* differs once the store has been used again */
	int64_t batches;
	struct store_status status;
};

/* The store must be SQLite's, and have no other user. */
struct dump *dump_begin(struct store *store, struct dump_summary *summary);
int dump_result(const struct dump *d, struct error *err);
void dump_free(struct dump *d);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dump, dump_free)

struct dump_receipts {
	/* Each batch, and then those that the store remembers to have removed, without a host. */
	void (*on_key)(void *ctx, const uint8_t *run, int64_t sequence, const char *host,
		       int64_t start_ns);
	/* These two may be NULL. `expired` of a drop's batches did come, and have since been
	 * removed. */
	void (*on_drop)(void *ctx, const struct drop *drop, const struct contact *from,
			int64_t expired);
	void (*on_contact)(void *ctx, const struct contact *contact, const char *labels);
	void *ctx;
};

void dump_receipts(struct dump *d, const struct dump_receipts *r);

/* The roll-ups of one level and period that are pending, or those that are not. */
struct dump_period {
	enum level level;
	int64_t period_ns;
	bool is_pending;
	int64_t oldest_age_ns, newest_age_ns;
};

/* A new array, the newest first. */
GArray *dump_periods(struct dump *d);
typedef void dump_rollup_fn(void *ctx, enum shape shape, const GArray *labels,
			    const struct cells *cells);
/* Gives how many are damaged. */
int64_t dump_rollups(struct dump *d, const struct dump_period *p, dump_rollup_fn *fn, void *ctx);
/* For the ids in cells. What the first gives lasts until its next call. */
void dump_function(struct dump *d, int64_t id, struct batch_module *m, struct batch_function *f);
json_t *dump_counter_set(struct dump *d, int64_t id);

/* Starts as all zeros. */
struct dumped_batch {
	int64_t id, age_ns;
	bool is_pending, is_damaged;
	struct batch *batch; /* without what `seen` has */
	struct observations seen;
	struct postmark postmark;
	struct receipt receipt;
};

/* The last that came before the one with this id. Returns false if there is none. */
bool dump_batch(struct dump *d, int64_t before, struct dumped_batch *out);
void dumped_batch_clear(struct dumped_batch *b);
