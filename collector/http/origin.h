/* Telling a request that a browser makes for another site's page. Pure. */
#pragma once

#include <stdbool.h>

/* A request's headers; each may be NULL. */
struct origin_headers {
	const char *host, *origin;
	const char *site, *mode, *dest; /* Sec-Fetch-.. */
};

/* The name in "NAME[:PORT]" or "[V6][:PORT]", in lower case, as a new string. */
char *origin_name(const char *authority);
/* Whether no stranger's DNS can have led here: an address, localhost, or one of ours. */
bool origin_is_safe_name(const char *name, const char *const *ours);
/* ours holds NAME[:PORT] of proxies. A page may be linked to from anywhere. */
bool origin_is_foreign(const struct origin_headers *h, const char *const *ours, bool is_page);
