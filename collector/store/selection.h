/* Which samples a query is about. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/labels.h"

struct selection {
	int64_t since_ns, until_ns; /* Unix time; until_ns is outside */
	GArray *matchers;           /* struct label_test, all of which must hold */
};

void selection_init(struct selection *s);
void selection_copy(const struct selection *from, struct selection *to);
void selection_clear(struct selection *s);
#define AUTO_SELECTION __attribute__((cleanup(selection_clear)))

/* "K=V", "K!=V", "K=~REGEX" or "K!~REGEX". Fails with -EINVAL. */
int selection_add(struct selection *s, const char *text, struct error *err);
void selection_add_equal(struct selection *s, const char *name, const char *value);
/* labels is an object of strings. */
bool selection_matches(const struct selection *s, const json_t *labels);
