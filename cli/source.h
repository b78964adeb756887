/* Asking a recording or a collector. Both run the same queries, and give the same JSON. */
#pragma once

#include <jansson.h>

#include "base/flags.h"

struct source {
	const char *where; /* a path or a URL */
	const char *token_file, *ca_file;
	const char *const
		*symbols;  /* paths of debug files for a recording; NULL if there are none */
	const char *later; /* the recording of a diff's second side; or NULL */

	/* Recordings are read once, at the first question. */
	struct store *store, *later_store;
	struct local_symbols *names;
	bool partial;
};

void source_clear(struct source *s);
#define AUTO_SOURCE __attribute__((cleanup(source_clear)))

bool source_is_url(const char *where);
/* A collector, from the first operand, which it then passes, or from $SACCADE_URL; or -EINVAL. */
int source_read_collector(const GArray *flags, char ***operands, struct source *out,
			  struct error *err);
/* params holds struct param. Fails with -EINVAL or -E2BIG if the question is at fault. */
int source_ask(struct source *s, const char *query, const GArray *params, json_t **answer,
	       struct error *err);
/* The half of that for a URL. */
int remote_ask(const struct source *s, const char *query, const GArray *params, json_t **answer,
	       struct error *err);
/* Posts a text. Fails like remote_send(), and with -EBUSY for a conflict. */
int remote_post(const struct source *s, const char *route, const GArray *params, const char *text,
		size_t len, json_t **answer, struct error *err);
/* Posts a regular file. Fails with -EINVAL if it is at fault, or -ENODATA if it has nothing. */
int remote_send(const struct source *s, const char *route, int fd, json_t **answer,
		struct error *err);
