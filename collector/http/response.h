/* An answer, apart from the HTTP library. */
#pragma once

#include <jansson.h>

#include "collector/http/refusals.h"

/* All zeros while there is none. */
struct response {
	unsigned int status;
	const char *content_type;
	const char *allow; /* the method to use instead, or NULL */
	char *body;
	enum refusal refusal;
	char *why;          /* of a refusal */
	const char *policy; /* a page's Content-Security-Policy, or NULL */
};

struct response response_json(unsigned int status, json_t *owned);
struct response response_refusal(enum refusal reason, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
void response_clear(struct response *r);
