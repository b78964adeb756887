/* What some batches cost and lost, added up. Shares are of those batches' own capacity. */
#pragma once

#include "collector/store/store.h"

/* What a bill has one record for. */
enum itemising {
	EACH_KIND,
	EACH_KIND_AND_CPU,
	EACH_KIND_CPU_AND_METHOD,
};

typedef struct bill Bill;

struct bill *bill_new(enum itemising itemising);
void bill_add_usage(struct bill *b, const struct usage_sum *sum);
/* Returns how many records and stages this added. */
size_t bill_add_overhead(struct bill *b, const struct overhead_sum *sum);
void bill_add_loss(struct bill *b, const struct loss_sum *sum);

const struct usage_sum *bill_usage(const struct bill *b);
double bill_percent(const struct bill *b);  /* NAN without batches */
json_t *bill_records(const struct bill *b); /* a new array */
/* Adds the totals and "records" to an object. */
void bill_describe(const struct bill *b, json_t *object);

void bill_free(struct bill *b); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bill, bill_free)
