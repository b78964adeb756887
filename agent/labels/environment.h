/* The named variables of a program, read once for it and for all that it forks. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "bpf/shared.h"

struct environment;

/* For a program that pid has just started. Nothing is read yet. */
struct environment *environment_new(uint32_t pid);
struct environment *environment_ref(struct environment *e);
void environment_unref(struct environment *e); /* accepts NULL */

/*
 * The values that variables_pick() gives, for a sample of a process that has e and this parent.
 * They last until the next call. NULL if no process that shares e can tell any more.
 */
char *const *environment_values(struct environment *e, const GArray *wanted,
				const struct sample_record *r, uint32_t parent);
