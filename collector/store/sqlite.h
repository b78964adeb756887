/* What the parts of the SQLite engine share. */
#pragma once

#include <pthread.h>

#include "collector/store/sql.h"
#include "collector/store/store.h"

struct sqlite_store {
	struct store store;
	char *path; /* NULL in memory */
	struct sql *writer;
	pthread_mutex_t write_lock;
};

/* A snapshot of the store, for one selection. Its SQL has selected(label set's id). */
struct reader {
	struct sql *sql;
	bool borrowed;
	const struct selection *selection;
	GHashTable *label_sets; /* id to struct label_set */
};

struct label_set {
	int64_t id;
	json_t *labels;
	bool selected;
	uint32_t group; /* for the reader's user; 0 until it is set */
};

/* Starts a query over the batches `chosen` by the selection. Bind its times as ?1 and ?2. */
#define WITH_CHOSEN                                                                                \
	"WITH chosen AS (SELECT * FROM batches b WHERE end_ns > ?1 AND start_ns < ?2 AND EXISTS "  \
	"(SELECT 1 FROM batch_labels l WHERE l.batch = b.id AND selected(l.label_set))) "

void reader_begin(struct reader *r, struct store *store, const struct selection *selection);
struct label_set *reader_label_set(struct reader *r, int64_t id);
/* Never NULL: text that is not JSON fails the reader. */
json_t *reader_json(struct reader *r, const char *text);
int reader_end(struct reader *r, struct error *err);

/* From four columns in the order of its fields. */
struct batch_memory sqlite_memory(sqlite3_stmt *row, int first);

void sqlite_prepare_schema(struct sql *sql);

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
int sqlite_modules(struct store *s, module_fn *fn, void *ctx, struct error *err);
