/* POST /v1/symbols, in three steps, since its body goes to disk as it comes. */
#pragma once

#include "collector/http/response.h"
#include "collector/names/shelf.h"

struct symbols_upload;

/* At the headers. bytes is 0 if they do not say. Gives NULL and a refusal if it must not come. */
struct symbols_upload *symbols_begin(struct shelf *shelf, uint64_t bytes, struct response *refusal);
/* Gives a refusal, which ends the upload, or no response. */
struct response symbols_write(struct symbols_upload *u, const void *data, size_t len);
/* Can take minutes. */
struct response symbols_finish(struct symbols_upload *u);
void symbols_free(struct symbols_upload *u); /* accepts NULL */
