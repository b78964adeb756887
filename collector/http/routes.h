/* What the collector answers to each request, apart from the HTTP library. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "collector/http/response.h"
#include "collector/names/debuginfod.h"
#include "collector/store/store.h"

struct routes {
	struct store *store;
	struct shelf *shelf;
	struct debuginfod *debuginfod; /* or NULL */
	const char *admin_token;
	atomic_ullong stored, duplicate, refused, failed, samples, bytes;
};

struct request {
	const char *method, *path;
	const char *authorization; /* or NULL */
	const GArray *params;      /* struct param */
	const GByteArray *body;    /* NULL if it passed the limit */
	const char *postmark;      /* that header, or NULL */
};

/* For every request but an upload of symbols, which symbols.h takes. */
struct response routes_answer(struct routes *routes, const struct request *request);
