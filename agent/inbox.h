/* Process changes that wait for the pool. */
#pragma once

#include <glib.h>

#include "agent/process/change.h"

typedef struct inbox {
	GArray *changes; /* struct change */
	GStringChunk *names;
	size_t bytes;
	uint64_t lost;
} Inbox;

struct inbox *inbox_new(void);
/* A change_fn. Copies the change, or counts a loss if the inbox is full. */
void inbox_add(void *inbox, const struct change *change);
/* Moves the losses, and the changes up to until_ns, into a new inbox, in order of time. */
struct inbox *inbox_take(struct inbox *in, int64_t until_ns);
void inbox_free(struct inbox *in); /* accepts NULL */
