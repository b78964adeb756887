/* One function for each query. They add their fields to the answer. */
#pragma once

#include <math.h>

#include "collector/query/query.h"

struct question {
	struct store *store;
	const struct selection *selection;
	const GArray *params;
	const struct index_source *indexes; /* or NULL */
	int64_t now_ns;
	bool has_default_range;
	struct store *later_store;  /* or NULL */
	int64_t since_ns, until_ns; /* the range, with the data's ends where it is open */
	json_t *calibration;        /* a sheet of latencies, or NULL */
};

int answer_report(const struct question *q, json_t *answer, struct error *err);
int answer_diff(const struct question *q, json_t *answer, struct error *err);
int answer_flame(const struct question *q, json_t *answer, struct error *err);
int answer_overhead(const struct question *q, json_t *answer, struct error *err);
int answer_profile(const struct question *q, json_t *answer, struct error *err);
int answer_timeline(const struct question *q, json_t *answer, struct error *err);
int answer_labels(const struct question *q, json_t *answer, struct error *err);
int answer_fleet(const struct question *q, json_t *answer, struct error *err);

/* Sets "since", "until", "partial" and any "detail_since" or "partial_reason". */
void query_set_range(struct store *store, int64_t since_ns, int64_t until_ns, json_t *answer);
/* Adds "lost", the samples that are in no batch, and "losses" of every kind by reason. */
int add_losses(const struct question *q, json_t *answer, struct error *err);
int add_cross_checks(const struct question *q, json_t *answer, struct error *err);
/*
 * A new object: each label in the selection, with an object whose keys are its values. It stops
 * at the first with the name `enough`, which may be NULL.
 */
int find_labels(const struct question *q, const char *enough, json_t **out, struct error *err);
/* The parameter `step`. */
int read_step(const char *text, int64_t *step_ns, struct error *err);
/* A new NULL-terminated array of an object's keys, in order. It borrows them. */
const char **sorted_keys(json_t *object);

static inline json_t *json_count(double count)
{
	return json_integer(llround(fmin(count, 9e18)));
}
