/* What the parts of the SQLite engine share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/intern.h"
#include "collector/store/block.h"
#include "collector/store/sqlite_sql.h"
#include "collector/store/store.h"

/* The one row of that table. */
struct books {
	/* How long the store has been tended. A row's kept_ns is this, when its data came. */
	int64_t clock_ns;
	int64_t longest_ns; /* of any batch */
	int64_t hour_bytes; /* in hour roll-ups */
	struct store_status status;
};

/* What a roll-up takes besides its cells, with its indexes. */
#define ROLLUP_ROW_BYTES 128

struct sqlite_store {
	struct store store;
	char *path; /* NULL in memory */

	pthread_mutex_t write_lock; /* for the next five */
	struct sql *writer;
	struct books books;
	struct ids *ids;
	GHashTable *spent; /* a host to the struct quota that it has used this hour */
	struct sweep {
		int64_t hour, batch_hour; /* of the oldest data, and of the oldest batch */
		size_t table;
		int64_t id, bytes_so_far;
		int64_t name_bytes; /* what hour roll-ups held on to, at the end of the last */
	} sweep;                    /* how far the search for unused ids has come */

	int64_t checkpointed_ns; /* the tending thread's */

	pthread_mutex_t lock; /* for the next two; never held for long */
	GPtrArray *arriving;
	struct books committed;

	pthread_rwlock_t snapshots; /* each reader shares it */
	atomic_bool interrupted;
};

/* Both need write_lock. After a failure, the books are as they were. */
struct sql *sqlite_begin(struct sqlite_store *s);
int sqlite_commit(struct sqlite_store *s, struct error *err);
struct books sqlite_books(struct sqlite_store *s); /* as last committed */

/* A snapshot of the store, for one selection. Its SQL has selected(label set's id). */
struct reader {
	struct sqlite_store *store;
	struct sql *sql;
	const struct selection *selection;
	int64_t deadline_ns;
	GPtrArray *needles;     /* JSON text that every selected label set has */
	GHashTable *verdicts;   /* a label set's id to whether it is selected, plus one */
	GHashTable *label_sets; /* an id to its JSON */
};

#define READER_SECONDS 60

/* Bounds the column end_ns of all that may overlap the times ?1 and ?2, so that an index helps. */
#define NEAR(end_ns)                                                                               \
	end_ns " > ?1 AND " end_ns                                                                 \
	       " <= min(?2, 7000000000000000000) + (SELECT longest_ns FROM books)"
#define ANY_SELECTED(table)                                                                        \
	"EXISTS (SELECT 1 FROM " table " l WHERE l.batch = b.id AND selected(l.label_set))"
/* clang-format off */
#define IS_CHOSEN                                                                                  \
	NEAR("b.end_ns") " AND b.start_ns < ?2 AND CASE selects_by() WHEN 'nothing' THEN 1"        \
	" WHEN 'services' THEN " ANY_SELECTED("batch_services")                                    \
	" ELSE " ANY_SELECTED("batch_labels") " END "
/* clang-format on */
/* Starts a query over the batches `chosen` by the selection. Bind its times as ?1 and ?2. */
#define WITH_CHOSEN "WITH chosen AS NOT MATERIALIZED (SELECT * FROM batches b WHERE " IS_CHOSEN ") "

/* A NULL selection is of everything. */
void reader_begin(struct reader *r, struct store *store, const struct selection *selection);
bool reader_selects(struct reader *r, int64_t label_set);
json_t *reader_load_labels(struct reader *r, int64_t label_set); /* a new object */
json_t *reader_labels(struct reader *r, int64_t label_set);      /* the same object each time */
/* Never NULL: text that is not JSON fails the reader. */
json_t *reader_json(struct reader *r, const char *text);
/* A row with its name, its module's name, its start, and the module's identity, kernel and id. */
sqlite3_stmt *sqlite_function(struct reader *r, int64_t id);
/* As struct cell has it. The cache is an object, which owns it. */
json_t *sqlite_counter_set(struct reader *r, json_t *cache, int64_t id);
int reader_end(struct reader *r, struct error *err);

/* From four columns in the order of its fields. */
struct batch_memory sqlite_memory(sqlite3_stmt *row, int first);

void sqlite_prepare_schema(struct sql *sql);
/* Moves the rows of samples, events and frames into blocks. */
void sqlite_pack_rows(struct sql *sql);

/* Leaves the draft empty. */
void sqlite_add_block(struct sql *sql, int64_t batch, struct block_draft *draft);

/* Inside a transaction: notes the receipt, and says whether to add the batch. Fails as add does. */
int sqlite_admit(struct sqlite_store *s, const struct arrival *a, bool *duplicate,
		 struct error *err);
/* Parts of tend. */
int sqlite_roll(struct sqlite_store *s, const struct tending *t, bool *more, struct error *err);
/* While roll-ups are due, nothing goes for its age. */
int sqlite_expire(struct sqlite_store *s, const struct tending *t, bool rollups_due, bool *more,
		  struct error *err);

int sqlite_add(struct store *s, const struct arrival *a, bool *duplicate, struct error *err);
int sqlite_cells(struct store *s, const struct selection *sel, const struct grouping *by,
		 cell_fn *fn, void *ctx, struct error *err);
int sqlite_runs(struct store *s, const struct selection *sel, run_fn *fn, void *ctx,
		struct error *err);
int sqlite_bill(struct store *s, const struct selection *sel, const struct bill_request *request,
		struct error *err);
int sqlite_losses(struct store *s, const struct selection *sel, loss_fn *fn, void *ctx,
		  struct error *err);
int sqlite_label_sets(struct store *s, const struct selection *sel, label_set_fn *fn, void *ctx,
		      struct error *err);
int sqlite_deliveries(struct store *s, const struct selection *sel,
		      const struct delivery_request *request, struct error *err);
int sqlite_modules(struct store *s, module_fn *fn, void *ctx, struct error *err);
