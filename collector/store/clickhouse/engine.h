/* What the parts of the ClickHouse engine share. */
#pragma once

#include "base/ticker.h"
#include "collector/store/clickhouse/clickhouse.h"
#include "collector/store/clickhouse/known.h"
#include "collector/store/clickhouse/papers.h"
#include "collector/store/clickhouse/schema.h"
#include "collector/store/store.h"

#define QUERY_SECONDS 60
/* An insert ends well within this, so none can add to a time that is longer past. */
#define SETTLING_NS (3 * MINUTE)
#define INSERT_SECONDS 45
#define PAPER_SECONDS 15

/* A shard is a whole store of some of the hosts, with its own names, roll-ups and books. */
struct ch_member {
	struct ch_shard shard;
	struct ch_store *store;
	struct ch_intake *intake;
	struct ticker *watcher; /* of its replicas, if it has several */

	/* Under the store's lock. */
	struct ch_books books;
	int64_t bytes;
	int64_t names_span; /* for which `known` holds */

	/* The tending thread's. */
	int64_t untended_ns;
	int64_t sealed_ns;             /* no insert can still add to the time before it */
	int64_t told_ns, told_when_ns; /* a stored clock that is to be the next; monotonic */
	bool has_more;
	struct vector unsure_turn; /* a row whose insert failed, and may yet come to pass */
};

/* Batches that start from this time on are spread over that many shards. */
struct ch_layout {
	int64_t since_ns, shards;
};

struct ch_store {
	struct store store;
	struct ch_login login;
	int64_t pace_ns, insert_ns;
	uint64_t seed;
	struct ch_member *members;
	size_t n_members;
	atomic_bool interrupted;
	_Atomic int64_t tends_until_ns;
	struct ticker *lookout; /* for shards that are added, however long a roll-up takes */
	int64_t unread_ns;      /* the tending thread's: since the papers were read */
	bool has_more;

	pthread_mutex_t lock;          /* for what follows */
	GArray *layouts;               /* struct ch_layout, the oldest first */
	struct store_status inherited; /* from migrations */
	struct known *known;
	size_t waiting_bytes;
};

/* Runs fn on every shard at once. Its callbacks for rows run one at a time. */
typedef void ch_shard_fn(struct ch_session *s, void *ctx);
int ch_query(struct ch_store *store, ch_shard_fn *fn, void *ctx, struct error *err);
/* Likewise, for work that has sessions of its own. Gives the first failure. */
typedef int ch_member_fn(struct ch_member *m, void *ctx, struct error *err);
int ch_each_member(struct ch_store *store, ch_member_fn *fn, void *ctx, struct error *err);
struct ch_books ch_books_of(struct ch_member *m); /* as last read */

/* Reads, or at first writes, which shards the store has. */
int ch_settle_layout(struct ch_store *store, struct error *err);
/* Reads that again, and what migrations have brought. */
int ch_refresh_layout(struct ch_store *store, struct error *err);
/* Fails with -EHOSTDOWN if the store has shards that this collector was not given. */
int ch_check_layout(struct ch_store *store, struct error *err);
struct ch_member *ch_member_for(struct ch_store *store, const char *host, int64_t start_ns);

/* A thread that inserts the batches that gather for a shard. */
int ch_intake_start(struct ch_member *m, struct error *err);
void ch_intake_stop(struct ch_intake *in); /* accepts NULL */

bool ch_is_tender(const struct ch_store *store);
/* Parts of tend. They change the books, which the caller writes. */
int ch_roll(struct ch_member *m, const struct tending *t, struct ch_books *books,
	    struct error *err);
int ch_expire(struct ch_member *m, const struct tending *t, struct ch_books *books,
	      struct error *err);

/* A condition for the rows of `batches` that the selection covers, as a new string. */
char *ch_choose_batches(struct ch_session *s, const struct selection *sel);
/* Parses each text once. The table is from ch_texts_new(), and owns what this gives. */
json_t *ch_parsed(GHashTable *texts, const char *text);
GHashTable *ch_texts_new(void);

int ch_add(struct store *s, const struct arrival *a, bool *duplicate, struct error *err);
int ch_cells(struct store *s, const struct selection *sel, const struct grouping *by, cell_fn *fn,
	     void *ctx, struct error *err);
int ch_runs(struct store *s, const struct selection *sel, run_fn *fn, void *ctx, struct error *err);
int ch_bill(struct store *s, const struct selection *sel, const struct bill_request *request,
	    struct error *err);
int ch_losses(struct store *s, const struct selection *sel, loss_fn *fn, void *ctx,
	      struct error *err);
int ch_label_sets(struct store *s, const struct selection *sel, label_set_fn *fn, void *ctx,
		  struct error *err);
int ch_deliveries(struct store *s, const struct selection *sel,
		  const struct delivery_request *request, struct error *err);
int ch_modules(struct store *s, module_fn *fn, void *ctx, struct error *err);
