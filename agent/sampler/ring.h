/*
 * Reads BPF's ring buffer in place. The kernel neither swaps nor dumps it, so the stacks in it
 * reach no disk. libbpf's reader cannot leave a record for later, and maps the ring twice.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct ring;

/* Borrows map_fd. */
int ring_open(int map_fd, size_t bytes, size_t largest_record, struct ring **out,
	      struct error *err);
/* The oldest record, which lasts until ring_pop(), or NULL. */
const void *ring_peek(struct ring *r, size_t *len);
void ring_pop(struct ring *r);

/* Readable from when a program asks for the reader until ring_answer(), in any thread. */
int ring_fd(const struct ring *r);
void ring_answer(const struct ring *r);
void ring_free(struct ring *r); /* accepts NULL */
