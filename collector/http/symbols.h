/* POST /v1/symbols, in three steps, since its body goes to disk as it comes. */
#pragma once

#include "collector/http/routes.h"

#define SYMBOLS_PATH "/v1/symbols"

struct symbols_upload;

/* At the headers. bytes is 0 if they do not say. Gives NULL and a refusal if it must not come. */
struct symbols_upload *symbols_begin(struct routes *routes, const char *authorization,
				     uint64_t bytes, struct response *refusal);
/* Returns how many bytes it has thrown away since a failure, which symbols_finish() tells. */
uint64_t symbols_write(struct symbols_upload *u, const void *data, size_t len);
/* Can take minutes. */
struct response symbols_finish(struct symbols_upload *u);
void symbols_free(struct symbols_upload *u); /* accepts NULL */
