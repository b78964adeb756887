#include "collector/http/peers.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "collector/http/response.h"

#define PATIENCE_NS (10 * SECOND)
#define MIN_BYTES_PER_S 1024
/* A transfer that is younger than this never gives way to another. */
#define GRACE_NS (2 * SECOND)
/* Large bodies leave this much to the usual ones. */
#define RESERVED_BYTES (16 << 20)
#define LARGE_BODY_BYTES (1 << 20)
/* The kernel takes this much of an answer at once. */
#define SMALL_ANSWER_BYTES (16 << 10)

static bool is_awaited(enum phase phase)
{
	return phase != PHASE_WORK && phase != PHASE_PARKED && phase != PHASE_CUT;
}

void peers_drop_body(struct peers *all, struct peer *p)
{
	all->body_bytes -= p->body_bytes;
	p->body_bytes = 0;
}

void peers_enter(struct peers *all, struct peer *p, enum phase phase, int64_t now_ns)
{
	if (p->phase == PHASE_CUT)
		return;
	if (is_awaited(p->phase))
		g_queue_unlink(&all->awaited, &p->link);
	if (is_awaited(phase))
		g_queue_push_tail_link(&all->awaited, &p->link);
	if (phase != PHASE_WORK)
		peers_drop_body(all, p);
	if (phase != PHASE_ANSWER) {
		all->answer_bytes -= p->answer_bytes;
		p->answer_bytes = 0;
	}
	all->count += p->phase == PHASE_PARKED;
	all->count -= phase == PHASE_CUT || phase == PHASE_PARKED;
	p->phase = phase;
	p->since_ns = now_ns;
	/* Only the HTTP library sees how an answer gets on, and it ends one that stands still. */
	p->deadline_ns = phase == PHASE_ANSWER ? INT64_MAX
			 : phase == PHASE_IDLE ? now_ns + PEERS_IDLE_S * SECOND
					       : now_ns + PATIENCE_NS;
}

/* libmicrohttpd cannot answer in the middle of a request. */
static void say_last(const struct peer *p, enum refusal reason, const char *why)
{
	struct response r = response_refusal(reason, "%s", why);
	g_autofree char *text =
		g_strdup_printf("HTTP/1.1 %u \r\nConnection: close\r\nRetry-After: 1\r\n"
				"Content-Type: %s\r\nContent-Length: %zu\r\n\r\n%s",
				r.status, r.content_type, strlen(r.body), r.body);

	if (p->tls.session)
		gnutls_record_send(p->tls.session, text, strlen(text));
	else
		send(p->fd, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
	response_clear(&r);
}

static void cut(struct peers *all, struct peer *p, enum refusal reason, const char *why)
{
	if (reason)
		refusals_note(all->refusals, reason, p->address, why);
	if (p->phase == PHASE_HEADERS || p->phase == PHASE_BODY)
		say_last(p, reason, why);
	shutdown(p->fd, SHUT_RDWR);
	peers_enter(all, p, PHASE_CUT, 0);
}

void peers_add(struct peers *all, struct peer *p, int64_t now_ns)
{
	if (++all->count > all->max && all->awaited.head)
		cut(all, all->awaited.head->data, REFUSAL_CROWDED,
		    "the collector is at its limit of connections, and this one had waited longest");
	p->link.data = p;
	p->phase = PHASE_WORK;
	peers_enter(all, p, PHASE_HEADERS, now_ns);
}

void peers_remove(struct peers *all, struct peer *p)
{
	peers_enter(all, p, PHASE_CUT, 0);
}

void peer_progress(struct peer *p, size_t bytes, int64_t now_ns)
{
	p->deadline_ns = MIN(p->deadline_ns + (int64_t)bytes * (SECOND / MIN_BYTES_PER_S),
			     now_ns + PATIENCE_NS);
}

/* Cuts others in that phase, the oldest first, until *held is within most. */
static bool make_room(struct peers *all, const struct peer *asker, enum phase phase,
		      const size_t *held, size_t most, int64_t now_ns)
{
	for (GList *next = all->awaited.head; next && *held > most;) {
		struct peer *p = next->data;

		if (p == asker || now_ns - p->since_ns < GRACE_NS)
			break;
		next = next->next;
		if (p->phase == phase && (p->body_bytes || p->answer_bytes))
			cut(all, p, REFUSAL_SLOW,
			    "the transfer was slow, and others needed the memory that it held");
	}
	return *held <= most;
}

bool peers_hold_body(struct peers *all, struct peer *p, size_t more_bytes, int64_t now_ns)
{
	bool is_large = p->body_bytes + more_bytes > LARGE_BODY_BYTES;
	size_t most = PEERS_MAX_BODY_BYTES - (is_large ? RESERVED_BYTES : 0) - more_bytes;

	if (!make_room(all, p, PHASE_BODY, &all->body_bytes, most, now_ns))
		return false;
	p->body_bytes += more_bytes;
	all->body_bytes += more_bytes;
	return true;
}

/* An answer's size is known only once it is made, so the last one may go past the limit. */
bool peers_hold_answer(struct peers *all, struct peer *p, size_t bytes, int64_t now_ns)
{
	if (bytes <= SMALL_ANSWER_BYTES)
		return true;
	if (!make_room(all, p, PHASE_ANSWER, &all->answer_bytes, PEERS_MAX_ANSWER_BYTES, now_ns))
		return false;
	p->answer_bytes += bytes;
	all->answer_bytes += bytes;
	return true;
}

void peers_sweep(struct peers *all, int64_t now_ns)
{
	for (GList *next = all->awaited.head; next;) {
		struct peer *p = next->data;

		next = next->next;
		if (now_ns < p->deadline_ns)
			continue;
		cut(all, p, p->phase == PHASE_IDLE ? REFUSAL_NONE : REFUSAL_SLOW,
		    p->phase == PHASE_BODY
			    ? "slow body: the limit is 10 s behind a pace of 1 KiB a second"
			    : "slow headers: the limit is 10 s");
	}
}
