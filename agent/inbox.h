/* Samples and process changes that wait for the pool. */
#pragma once

#include <glib.h>

#include "agent/process/change.h"
#include "bpf/shared.h"

struct inbox_item {
	int64_t time_ns;
	const struct sample_record *sample; /* one of these is set */
	const struct change *change;
};

typedef struct inbox {
	GPtrArray *items; /* struct inbox_item */
	size_t bytes;
	uint64_t lost_samples, lost_changes;
} Inbox;

struct inbox *inbox_new(void);
/* Both copy, or count a loss if the inbox is full. The second is a change_fn. */
void inbox_add_sample(struct inbox *in, const struct sample_record *record, size_t len);
void inbox_add_change(void *inbox, const struct change *change);
/* Moves the losses, and the items up to until_ns, into a new inbox. */
struct inbox *inbox_take(struct inbox *in, int64_t until_ns);
void inbox_sort(struct inbox *in);
void inbox_free(struct inbox *in); /* accepts NULL */
