/* The collector's certificate, and its check of clients' certificates. Thread-safe. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdbool.h>
#include <time.h>

#include "base/error.h"

struct tls_files {
	const char *cert, *key;
	const char *client_ca; /* or NULL */
};

struct tls;

/* One connection's side of it, for one thread. */
struct tls_peer {
	gnutls_session_t session;
	struct tls_keys *keys; /* those of its handshake */
	char **hosts;          /* whom its certificate names; NULL if it showed none */
	unsigned int checked_generation;
	time_t checked_until;
};

int tls_open(const struct tls_files *files, struct tls **out, struct error *err);
/* Reads the files again. After a failure, all is as it was. */
int tls_reload(struct tls *t, struct error *err);
void tls_free(struct tls *t); /* accepts NULL */
/* Whether the collector's own certificate is for this name. */
bool tls_is_own_name(struct tls *t, const char *name);

/* Before the handshake. */
void tls_peer_init(struct tls *t, gnutls_session_t session, struct tls_peer *p);
/* Before each request: sets hosts, or fails if the client's certificate is not good now. */
int tls_peer_check(struct tls *t, struct tls_peer *p, struct error *err);
/* Once the session is gone. */
void tls_peer_clear(struct tls_peer *p);
