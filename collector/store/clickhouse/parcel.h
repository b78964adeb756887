/*
 * One batch, ready for its inserts. The ids of names are hashes of them, so collectors agree on
 * them without asking. Their seed is the store's secret, so that no agent can make its names pass
 * for another's. No system calls.
 */
#pragma once

#include "collector/store/clickhouse/slices.h"

uint64_t ch_run_id(const uint8_t run[16]);
/* The high half is of the function's place alone, so other names for that place lie beside it. */
uint64_t ch_function_id(uint64_t seed, const struct batch_module *m,
			const struct batch_function *f);
#define PLACE_OF(id) ((id) >> 32)

/* Appends a row of the table `functions`. */
void ch_put_function(struct vector *to, int64_t kept_ns, uint64_t id, const struct batch_module *m,
		     const struct batch_function *f);
/* Gives the id of the set, and appends its row of `counter_sets` unless `to` is NULL. */
uint64_t ch_put_counter_set(struct vector *to, int64_t kept_ns, uint64_t seed, const json_t *set);

/* Borrows the batch and the postmark. Starts as all zeros. */
struct ch_parcel {
	const struct batch *batch;
	struct receipt receipt;
	uint64_t run;
	uint64_t key; /* the run and the sequence, added up */
	char *labels; /* the batch's own, as JSON */
	json_t *counter_sets;
	uint64_t *function_ids, *counter_set_ids;
	struct ch_slices slices;
	struct vector row; /* of the table `batches` */
};

/* Fails with -EMSGSIZE. Clear the parcel either way. */
int ch_parcel_make(struct ch_parcel *p, uint64_t seed, const struct batch *b,
		   const struct observations *seen, struct receipt receipt, struct error *err);
void ch_parcel_set_kept(struct ch_parcel *p, int64_t kept_ns);
void ch_parcel_clear(struct ch_parcel *p);
