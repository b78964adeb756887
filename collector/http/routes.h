/* What the collector answers to each request, apart from the HTTP library. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "collector/store/store.h"

struct routes {
	struct store *store;
	const char *admin_token;
	atomic_ullong stored, duplicate, refused, failed, samples, bytes;
};

struct request {
	const char *method, *path;
	const char *authorization; /* or NULL */
	const GArray *params;      /* struct param */
	const GByteArray *body;    /* NULL if it passed the limit */
};

struct response {
	unsigned int status;
	const char *content_type;
	const char *allow; /* the method to use instead, or NULL */
	char *body;        /* the caller's */
};

struct response routes_answer(struct routes *routes, const struct request *request);
