/*
 * The open connections, and what each may hold for how long. When connections or memory run
 * short, the client that has kept the collector waiting longest gives way. For one thread.
 */
#pragma once

#include <netinet/in.h>

#include "collector/http/refusals.h"
#include "collector/http/tls.h"

#define PEERS_MAX 4096
#define PEERS_MAX_PARKED 12288
#define PEERS_IDLE_S 60
#define PEERS_MAX_BODY_BYTES (64 << 20)
#define PEERS_MAX_ANSWER_BYTES (32 << 20)

enum phase {
	PHASE_HEADERS,
	PHASE_BODY,
	PHASE_WORK,   /* it is the client that waits */
	PHASE_PARKED, /* likewise, but for long, and so these have a limit of their own */
	PHASE_ANSWER,
	PHASE_IDLE,
	PHASE_CUT, /* its socket is shut down */
};

struct peer {
	int fd;
	char address[INET6_ADDRSTRLEN];
	struct tls_peer tls; /* zeros without TLS */
	bool unread;         /* it was answered while it may still be sending */

	enum phase phase;
	int64_t since_ns, deadline_ns;
	size_t body_bytes, answer_bytes;
	GList link;
};

struct peers {
	struct refusals *refusals;
	unsigned int max, max_parked;

	unsigned int count; /* without those that are cut or parked */
	GQueue awaited;     /* by since_ns */
	size_t body_bytes, answer_bytes;
};

void peers_add(struct peers *all, struct peer *p, int64_t now_ns);
void peers_remove(struct peers *all, struct peer *p);
/* What it held for the phases before is free again. */
void peers_enter(struct peers *all, struct peer *p, enum phase phase, int64_t now_ns);
/* Bytes of a body have come, which earns time. */
void peer_progress(struct peer *p, size_t bytes, int64_t now_ns);
/* These two are false if there is no room. */
bool peers_hold_body(struct peers *all, struct peer *p, size_t more_bytes, int64_t now_ns);
bool peers_hold_answer(struct peers *all, struct peer *p, size_t bytes, int64_t now_ns);
void peers_drop_body(struct peers *all, struct peer *p);
/* Cuts those that are past their deadlines. */
void peers_sweep(struct peers *all, int64_t now_ns);
