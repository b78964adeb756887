/* Names for generated code, from the map that a runtime writes to /tmp/perf-PID.map. */
#pragma once

#include "agent/names/frame.h"
#include "agent/names/reach.h"
#include "agent/unwind/unwind.h"

struct jit;

struct jit *jit_new(void);
/*
 * Completes out, which has its module's name, and spot. A frame without a name gets an identity
 * through which one can still come. Pointers last until the next call of the two below.
 */
void jit_name(struct jit *j, const struct seeker *who, const struct process *p, uint32_t own_pid,
	      const struct mapping *m, uint64_t address, struct frame *out, struct spot *spot);
/* Call after each sample. */
void jit_trim(struct jit *j);
void jit_limit(struct jit *j, size_t bytes);
size_t jit_bytes(const struct jit *j);

typedef void late_name_fn(void *ctx, const struct frame *named);
/* Call after each turn of samples. Gives the earlier frames that have now got a name. */
void jit_tidy(struct jit *j, struct processes *table, late_name_fn *fn, void *ctx);
/* How often a map was refused, or not read whole, since the last call. */
uint64_t jit_take_unreadable(struct jit *j);
void jit_free(struct jit *j); /* accepts NULL */
