/*
 * Which of the layers on offer a host runs, which it has refused, and what it falls back on.
 * settings/push.h describes a layer. No system calls; times are in seconds, on any steady clock.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

/* So many runs in a row that end abruptly, and a layer that has not proved itself is dropped. */
#define HOLDINGS_STRIKES 3

struct holdings {
	json_t *offered;    /* a burst also has "ends" */
	json_t *good;       /* the layers that last ran well */
	json_t *refused;    /* a layer's id to {"version", "reason", "crashed"} */
	char *suspect;      /* the id of the layer that the strikes are against; or NULL */
	json_int_t strikes; /* with this run, if it is counted */
	bool is_counted;
};

void holdings_init(struct holdings *h);
void holdings_clear(struct holdings *h);
#define AUTO_HOLDINGS __attribute__((cleanup(holdings_clear)))

/*
 * What is running, which may be NULL, becomes the refuge from a new offer. Fails with -EBADMSG, and
 * changes nothing, unless all of them are layers.
 */
int holdings_offer(struct holdings *h, const json_t *layers, json_t *running, double now,
		   struct error *err);
/* A new array of the layers to run. */
json_t *holdings_choose(const struct holdings *h, double now);
/* Refuses one of a choice that failed: that version if it is among them, or else the newest. */
json_int_t holdings_refuse(struct holdings *h, const json_t *choice, json_int_t version,
			   const char *reason);
/* Gives all that it refused another chance, but for what crashed it. */
void holdings_reconsider(struct holdings *h);
/* Call before running a choice. */
void holdings_try(struct holdings *h, const json_t *choice);
/* The layers have run for long enough. */
void holdings_trust(struct holdings *h, json_t *running);
/* This run is ending of its own accord. */
void holdings_pardon(struct holdings *h);

bool layers_are_same(const json_t *a, const json_t *b);
/* When the first of their bursts ends; infinite without one. */
double layers_end(const json_t *layers);

/* What a later run needs. The steady clock starts anew by then, so bursts go by unix_now. */
json_t *holdings_save(const struct holdings *h, double now, double unix_now);
/* Refuses the layer that has had too many strikes, if any. Fails with -EBADMSG. */
int holdings_load(struct holdings *h, const json_t *saved, double now, double unix_now,
		  struct error *err);
