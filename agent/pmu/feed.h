/* The ring in which the kernel leaves a perf event's records. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct feed {
	size_t bytes;                      /* a power of two, of whole pages */
	struct perf_event_mmap_page *page; /* the records follow it */
};

/* `what` names it in a message. */
int feed_map(int fd, size_t bytes, const char *what, struct feed *out, struct error *err);
void feed_unmap(struct feed *f);
size_t feed_waiting_bytes(const struct feed *f);
/* Copies out the oldest record, or as much of it as there is room for. False if there is none. */
bool feed_take(const struct feed *f, void *record, size_t room);
