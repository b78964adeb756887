/* Says whose work a sample is. */
#pragma once

#include "agent/pods/pods.h"
#include "agent/process/processes.h"
#include "agent/sampler/sampler.h"
#include "batch/batch.h"

struct labeler;

/*
 * Borrows all three. pods is NULL outside Kubernetes. admissions is the table of the programs whose
 * memberships it will learn.
 */
struct labeler *labeler_new(const struct settings *settings, struct pods *pods,
			    volatile __u64 *admissions);
/* A membership_fn. */
void labeler_learn(void *labeler, const struct membership_record *r, size_t text_bytes);
/* Of a membership, as struct membership has them; or NULL. They last until the next call. */
char *const *labeler_cgroups(struct labeler *l, uint64_t membership);
/*
 * Appends each label's name and then its value to out. They last until the next call. p is NULL
 * for a process that is unknown. Returns false for a sample that the settings leave out.
 */
bool labeler_describe(struct labeler *l, const struct sample_record *r, struct process *p,
		      const char *core_type, GPtrArray *out);
/* Call after each turn of samples. */
void labeler_tidy(struct labeler *l);
/* Adds what it could not do since the last call to b's losses. */
void labeler_charge(struct labeler *l, struct batch *b);
void labeler_free(struct labeler *l); /* accepts NULL */
