/*
 * The ids of what many batches share, for the writer. Each row says in which hour of the store's
 * clock it was last used, so that it can go once all data of that hour has.
 */
#pragma once

#include "collector/store/sqlite_sql.h"
#include "collector/store/store.h"

struct ids;

struct label_ids {
	int64_t all, service; /* the second has only the labels of SHAPE_HOSTS */
};

struct ids *ids_new(struct sql *sql, int64_t hour);
void ids_set_hour(struct ids *ids, int64_t hour);
void ids_forget(struct ids *ids); /* after a rollback */
/* The rows that have been added since the last call. */
struct quota ids_take_added(struct ids *ids);
void ids_free(struct ids *ids);

/* Both are arrays of struct batch_label. The host's win, so that no sample can claim another. */
struct label_ids ids_of_labels(struct ids *ids, const GArray *own, const GArray *hosts);
int64_t ids_of_label_set(struct ids *ids, const json_t *labels);
int64_t ids_of_module(struct ids *ids, const struct batch_module *m);
int64_t ids_of_function(struct ids *ids, int64_t module, const struct batch_function *f);
int64_t ids_of_counter_set(struct ids *ids, json_t *owned);
