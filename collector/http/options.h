/* The collector's flags about who may reach it, and how often. */
#pragma once

#include "base/flags.h"
#include "collector/http/access.h"

extern const struct flag http_flags[];

/* Borrows from the parameters that it was read from. */
struct http_options {
	const char *address;
	const char *danger; /* of listening beyond loopback, for listen_on(); or NULL */
	struct access_opts access;
	int64_t max_rate;
	GPtrArray *names;
	bool has_allow_host;
	bool follows; /* another collector, and so makes no admin token of its own */
	char *own_admin_file;
};

/* Fails with -EINVAL. */
int http_options_read(const GArray *params, struct http_options *o, struct error *err);
/* Once the collector has its socket and its data folder. */
int http_options_open(struct http_options *o, int listen_fd, const char *dir, struct access **out,
		      struct error *err);
void http_options_clear(struct http_options *o);
