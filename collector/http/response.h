/* An answer, apart from the HTTP library. */
#pragma once

#include <jansson.h>

struct response {
	unsigned int status;
	const char *content_type;
	const char *allow; /* the method to use instead, or NULL */
	char *body;        /* the caller's */
};

struct response response_json(unsigned int status, json_t *owned);
struct response response_failure(unsigned int status, const char *text);
