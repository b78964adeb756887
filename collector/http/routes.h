/* What the collector answers to each request, apart from the HTTP library. Thread-safe. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>

#include "collector/cluster/cluster.h"
#include "collector/export/exports.h"
#include "collector/http/access.h"
#include "collector/http/lanes.h"
#include "collector/http/rate.h"
#include "collector/names/debuginfod.h"
#include "collector/rollout/helm.h"
#include "collector/upkeep/tender.h"

struct routes {
	struct store *store;
	struct tender *tender;
	struct shelf *shelf;
	struct exports *exports;
	struct helm *helm;
	struct debuginfod *debuginfod; /* or NULL */
	struct cluster *cluster;       /* likewise */
	struct access *access;
	sem_t decoders; /* bounds the batches at work, however many wait in the store */
	struct limiter *senders, *pollers; /* by host */
	struct limiter *readers;           /* by address */
	struct refusals refusals;
	atomic_ullong stored, duplicate, refused, failed, samples, bytes;
};

/* A poll that waits for another offer than the one with this tag. */
struct waiter {
	char *host, *tag;
};

struct request {
	const char *path;
	const char *client;       /* its address */
	const char *const *hosts; /* of its certificate; NULL without one */
	GArray *params;           /* struct param */
	GByteArray *body;
	const char *postmark;  /* that header, or NULL */
	bool is_large;         /* it is in LANE_LARGE */
	bool is_scrape;        /* from Prometheus or its like */
	struct words token;    /* its fingerprint, where it takes an admin */
	struct waiter *waiter; /* for the route to fill */
};

enum body {
	BODY_NONE,
	BODY_BATCH,
	BODY_POLL,
	BODY_SETTINGS,
	BODY_FILE, /* which symbols.h takes and answers */
};

struct route {
	const char *method, *path;
	enum role role;
	enum lane lane;
	enum body body;
	/* Gives no response if the request belongs in LANE_LARGE, or is a poll that waits. */
	struct response (*answer)(struct routes *routes, const struct request *request);
	const char *about;
};

/* Before the body. Gives a refusal, or else no response and the route. */
struct response routes_admit(struct routes *routes, const char *method,
			     const struct request *request, const struct visitor *visitor,
			     const struct route **route);
/* Gives a refusal if a body of this kind cannot be so long, or else no response. */
struct response routes_check_length(struct routes *routes, enum body body, uint64_t bytes);
struct response routes_refuse_rate(const struct limiter *l, const char *what, const char *whose);
