/* One request, from its headers to its answer. For the HTTP thread, which hands the work on. */
#pragma once

#include <microhttpd.h>

#include "collector/http/peers.h"
#include "collector/http/routes.h"

/* What all requests share. */
struct desk {
	struct routes *routes;
	struct lanes *lanes;
	struct peers peers;
	unsigned int uploads;
	GQueue parked;       /* polls, the oldest first */
	uint64_t generation; /* of the offers that they were last held against */
};

struct exchange;

/* These are the steps of libmicrohttpd's handler. The first sets *out even if it fails. */
enum MHD_Result exchange_begin(struct desk *desk, struct MHD_Connection *connection,
			       struct peer *peer, const char *method, const char *path,
			       struct exchange **out);
/* Leaves in *len what it did not take. */
enum MHD_Result exchange_receive(struct exchange *x, const char *data, size_t *len);
enum MHD_Result exchange_end(struct exchange *x);
/* Resumes the polls that have an answer, or have waited long enough by then. */
void exchange_wake_polls(struct desk *desk, int64_t now_ns);
void exchange_free(struct exchange *x); /* accepts NULL */
