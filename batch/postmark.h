/*
 * What an agent says about delivery with each upload, in one header. It travels beside the batch
 * because a batch never changes once it is closed, and may itself be dropped.
 *
 *   Saccade-Delivery: sent=UNIX_NS waiting=N dropped=RUN:FIRST-LAST:REASON dropped=..
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define POSTMARK_HEADER "Saccade-Delivery"
#define POSTMARK_MAX_DROPS 32

/* Consecutive batches of one run that the agent will never send again. */
struct drop {
	uint8_t run_id[16];
	uint64_t first, last;
	char reason[32]; /* lower-case letters and _ */
};

struct postmark {
	int64_t sent_unix_ns; /* by the agent's clock; 0 if it does not say */
	uint64_t waiting;     /* its other batches, still to be sent */
	unsigned int n_drops;
	struct drop drops[POSTMARK_MAX_DROPS];
};

/* The header's value, as a new string. */
char *postmark_format(const struct postmark *p);
/* NULL, as from an older agent, gives all zeros. Skips unknown words. Fails with -EBADMSG. */
int postmark_parse(const char *text, struct postmark *out, struct error *err);
