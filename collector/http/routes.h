/* What the collector answers to each request, apart from the HTTP library. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "collector/export/exports.h"
#include "collector/http/access.h"
#include "collector/http/lanes.h"
#include "collector/http/rate.h"
#include "collector/names/debuginfod.h"
#include "collector/upkeep/tender.h"

struct routes {
	struct store *store;
	struct tender *tender;
	struct shelf *shelf;
	struct exports *exports;
	struct debuginfod *debuginfod; /* or NULL */
	struct access *access;
	struct limiter *senders, *readers; /* by host, and by address */
	struct refusals refusals;
	atomic_ullong stored, duplicate, refused, failed, samples, bytes;
};

struct request {
	const char *path;
	const char *client;       /* its address */
	const char *const *hosts; /* of its certificate; NULL without one */
	GArray *params;           /* struct param */
	GByteArray *body;
	const char *postmark; /* that header, or NULL */
	bool is_large;        /* it is in LANE_LARGE */
	bool is_scrape;       /* from Prometheus or its like */
};

enum body {
	BODY_NONE,
	BODY_BATCH,
	BODY_FILE, /* which symbols.h takes and answers */
};

struct route {
	const char *method, *path;
	enum role role;
	enum lane lane;
	enum body body;
	/* Gives no response if the request belongs in LANE_LARGE. */
	struct response (*answer)(struct routes *routes, const struct request *request);
	const char *about;
};

/* Before the body. Gives a refusal, or else no response and the route. */
struct response routes_admit(struct routes *routes, const char *method,
			     const struct request *request, const struct visitor *visitor,
			     const struct route **route);
/* For a batch's body that is too long to keep. */
struct response routes_refuse_oversized(struct routes *routes);
