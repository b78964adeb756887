/* Who may do what: tokens, certificates and origins. docs/security.md has the rules. Thread-safe.
 */
#pragma once

#include "collector/http/origin.h"
#include "collector/http/response.h"
#include "collector/http/tls.h"

/* What a route needs, and what a token gives. */
enum role {
	ROLE_INGEST,
	ROLE_READ,
	ROLE_ADMIN,
	ROLE_ANYONE,
};

/* All of it is borrowed for as long as the access is open. */
struct access_opts {
	const char *token_files[ROLE_ANYONE]; /* without one, anyone has the role; not for admin */
	struct tls_files tls;                 /* cert is NULL without TLS */
	const char *const *names;             /* under which it is reached; NULL-terminated */
	bool any_name;                        /* Host is not checked */
};

struct visitor {
	const char *authorization; /* or NULL */
	struct origin_headers headers;
	struct tls_peer *tls;
};

typedef struct access Access;

int access_open(const struct access_opts *opts, struct access **out, struct error *err);
/* Reads every file again, and logs how that went. */
void access_reload(struct access *a);
/* A new object, with the digests of its own files' tokens for each role that has a file. */
json_t *access_digests(struct access *a);
/* For each role that such an object has, those tokens hold and not its own. Accepts NULL. */
void access_adopt(struct access *a, const json_t *digests);
void access_free(struct access *a);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Access, access_free)

struct tls *access_tls(const struct access *a); /* or NULL */
const char *role_name(enum role role);
/* These give a refusal, or no response. The first comes before routing. */
struct response access_check_visitor(struct access *a, const struct visitor *v, bool is_page);
struct response access_check_role(struct access *a, const struct visitor *v, enum role needed);
