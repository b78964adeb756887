/* A push, checked and made into the next version. No system calls. */
#pragma once

#include "base/flags.h"
#include "collector/rollout/status.h"

/* Who asks. */
struct author {
	const char *token; /* its fingerprint */
	const char *client;
};

struct push_request {
	const GArray *params; /* struct param; see order.h */
	const char *origin;   /* the file's name, for messages */
	const char *text;
	size_t len;
	struct author author;
};

/* Fails with -EINVAL if the request is at fault, and with -ENODATA if it has no host to go to. */
int draft_version(const struct scene *s, const struct push_request *request, struct instant now,
		  struct version **out, struct error *err);
/* Gives a version with a plan its first canaries. Fails with -ENODATA. */
int draft_canaries(const struct scene *s, struct version *v, struct error *err);
