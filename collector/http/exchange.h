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
};

struct exchange;

/* These are the steps of libmicrohttpd's handler. The first sets *out even if it fails. */
enum MHD_Result exchange_begin(struct desk *desk, struct MHD_Connection *connection,
			       struct peer *peer, const char *method, const char *path,
			       struct exchange **out);
/* Leaves in *len what it did not take. */
enum MHD_Result exchange_receive(struct exchange *x, const char *data, size_t *len);
enum MHD_Result exchange_end(struct exchange *x);
void exchange_free(struct exchange *x); /* accepts NULL */
