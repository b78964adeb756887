/*
 * The loop is ours rather than the library's, so that deadlines, the connections' accounts and
 * the workers' results are all handled on one thread, without locks.
 */
#include "collector/http/server.h"

#include <gnutls/abstract.h>
#include <malloc.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "collector/http/exchange.h"
#include "collector/http/linger.h"
#include "collector/http/pushes.h"

#define SWEEP_MS 500
#define CONNECTION_BYTES (16 << 10)
/* Room for connections that are cut and not yet closed, and for all other files. */
#define SPARE_CONNECTIONS 32
#define OTHER_FILES (SPARE_CONNECTIONS + LINGER_MAX + LANES_MAX_UPLOADS + 64)
#define MIN_CONNECTIONS 16
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"
#define FLUSH_ROUNDS 4

struct server {
	struct MHD_Daemon *daemon;
	struct tls *tls; /* or NULL */
	struct desk desk;
	struct lingerers linger;
	struct job tick;
	bool is_ticking;
	int wake_fd;
	pthread_t thread;
	atomic_bool stop, has_turned;
};

void server_tune_memory(void)
{
	/* Each arena keeps its own high water, and these thresholds would grow to 32 and 64 MiB. */
	mallopt(M_ARENA_MAX, 4);
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

static struct peer *peer_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
		->socket_context;
}

static struct peer *greet(struct server *s, struct MHD_Connection *c)
{
	struct peer *p = g_new0(struct peer, 1);
	const struct sockaddr *from =
		MHD_get_connection_info(c, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;

	getnameinfo(from, sizeof(struct sockaddr_in6), p->address, sizeof(p->address), NULL, 0,
		    NI_NUMERICHOST);
	p->fd = MHD_get_connection_info(c, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	if (s->tls)
		tls_peer_init(
			s->tls,
			MHD_get_connection_info(c, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session,
			&p->tls);
	peers_add(&s->desk.peers, p, monotonic_ns());
	return p;
}

static void on_connection(void *server, struct MHD_Connection *connection, void **peer,
			  enum MHD_ConnectionNotificationCode code)
{
	struct server *s = server;
	struct peer *p = *peer;

	if (code == MHD_CONNECTION_NOTIFY_STARTED) {
		*peer = greet(s, connection);
		return;
	}
	if (p->unread)
		linger_add(&s->linger, p->fd, monotonic_ns());
	peers_remove(&s->desk.peers, p);
	tls_peer_clear(&p->tls);
	g_free(p);
}

static void *on_first_line(void *server, const char *uri, struct MHD_Connection *connection)
{
	struct peer *p = peer_of(connection);

	if (p->phase == PHASE_IDLE)
		peers_enter(&((struct server *)server)->desk.peers, p, PHASE_HEADERS,
			    monotonic_ns());
	return NULL;
}

/* Called for the headers, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version, const char *data,
				  size_t *len, void **exchange)
{
	struct peer *p = peer_of(connection);

	if (p->phase == PHASE_CUT)
		return MHD_NO;
	if (!*exchange)
		return exchange_begin(&((struct server *)server)->desk, connection, p, method, path,
				      (struct exchange **)exchange);
	return *len ? exchange_receive(*exchange, data, len) : exchange_end(*exchange);
}

static void on_completed(void *server, struct MHD_Connection *connection, void **exchange,
			 enum MHD_RequestTerminationCode code)
{
	struct peers *peers = &((struct server *)server)->desk.peers;
	struct peer *p = peer_of(connection);

	/* The library has refused it by itself, or the client has left in its headers. */
	if (p->phase == PHASE_HEADERS) {
		refusals_note(peers->refusals, REFUSAL_BAD_HTTP, p->address, "");
		p->unread = true;
	}
	exchange_free(g_steal_pointer(exchange));
	peers_enter(peers, p, PHASE_IDLE, monotonic_ns());
}

static void wait_for_work(struct server *s)
{
	struct pollfd fds[] = {
		{ MHD_get_daemon_info(s->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN },
		{ s->wake_fd, POLLIN },
	};
	MHD_UNSIGNED_LONG_LONG most_ms = s->linger.count ? LINGER_EVERY_MS : SWEEP_MS, its_ms;
	eventfd_t unused;

	if (MHD_get_timeout(s->daemon, &its_ms) == MHD_YES)
		most_ms = MIN(most_ms, its_ms);
	if (poll(fds, G_N_ELEMENTS(fds), (int)most_ms) > 0 && fds[1].revents)
		eventfd_read(s->wake_fd, &unused);
}

static void run_tick(void *server)
{
	helm_tick(((struct server *)server)->desk.routes->helm, instant_now());
}

static void on_ticked(void *server, bool cancelled)
{
	((struct server *)server)->is_ticking = false;
}

/* On a worker, since a verdict is written to disk. */
static void start_tick(struct server *s)
{
	struct error unused;

	if (s->is_ticking)
		return;
	s->tick = (struct job){ run_tick, on_ticked, s };
	s->is_ticking = lanes_push(s->desk.lanes, LANE_PUSHES, &s->tick, &unused) == 0;
}

static void *run_loop(void *server)
{
	struct server *s = server;
	int64_t next_sweep_ns = 0;

	while (!s->stop) {
		wait_for_work(s);
		lanes_collect(s->desk.lanes);
		exchange_wake_polls(&s->desk, monotonic_ns());
		MHD_run(s->daemon);
		s->has_turned = true;

		int64_t now_ns = monotonic_ns();

		linger_drain(&s->linger, now_ns);
		if (now_ns >= next_sweep_ns) {
			peers_sweep(&s->desk.peers, now_ns);
			start_tick(s);
			next_sweep_ns = now_ns + SWEEP_MS * MS;
		}
	}
	/* The daemon may stop only once no connection is suspended. */
	lanes_stop(s->desk.lanes);
	s->desk.peers.max_parked = 0;
	exchange_wake_polls(&s->desk, INT64_MAX);
	for (int i = 0; i < FLUSH_ROUNDS; i++)
		MHD_run(s->daemon);
	return NULL;
}

/* Each agent keeps two connections open, and the usual soft limit is a thousand files. */
static void allow_connections(struct peers *peers)
{
	const unsigned int wanted = PEERS_MAX + PEERS_MAX_PARKED + OTHER_FILES;
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, wanted);
	setrlimit(RLIMIT_NOFILE, &limit);

	unsigned int most =
		(unsigned int)MAX(limit.rlim_cur, OTHER_FILES + MIN_CONNECTIONS) - OTHER_FILES;

	peers->max = MIN(PEERS_MAX, most / 2);
	peers->max_parked = most - peers->max;
	if (limit.rlim_cur < wanted)
		log_info("keeping %u connections at most, and %u waiting polls; for %d and %d, "
			 "allow %u open files",
			 peers->max, peers->max_parked, PEERS_MAX, PEERS_MAX_PARKED, wanted);
}

/* The library wants a certificate that never changes, or this. greet() gives each its own. */
static int no_certificate(gnutls_session_t session, const gnutls_datum_t *authorities,
			  int n_authorities, const gnutls_pk_algorithm_t *algorithms,
			  int n_algorithms, gnutls_pcert_st **chain, unsigned int *length,
			  gnutls_privkey_t *key)
{
	return -1;
}

static struct MHD_Daemon *start_daemon(struct server *s, int listen_fd)
{
	struct MHD_OptionItem secure[] = {
		{ MHD_OPTION_HTTPS_CERT_CALLBACK, 0, (void *)no_certificate },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END },
	};
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, listen_fd },
		{ MHD_OPTION_CONNECTION_LIMIT,
		  s->desk.peers.max + s->desk.peers.max_parked + SPARE_CONNECTIONS },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES },
		{ MHD_OPTION_CONNECTION_TIMEOUT, PEERS_IDLE_S },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, s },
		{ MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_first_line, s },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, s },
		{ s->tls ? MHD_OPTION_ARRAY : MHD_OPTION_END, 0, secure },
		{ MHD_OPTION_END },
	};

	return MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (s->tls ? MHD_USE_TLS : 0), 0, NULL,
		NULL, on_request, s, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

static void server_free(struct server *s)
{
	if (s->daemon)
		MHD_stop_daemon(s->daemon);
	lanes_free(s->desk.lanes);
	linger_drain(&s->linger, INT64_MAX);
	close_fd(&s->wake_fd);
	g_free(s);
}

int server_start(int listen_fd, struct routes *routes, struct server **out, struct error *err)
{
	struct server *s = g_new0(struct server, 1);

	s->tls = access_tls(routes->access);
	s->desk = (struct desk){ routes, .peers = { &routes->refusals } };
	sem_init(&routes->decoders, 0, LANES_INGEST_WORKERS + 1);
	allow_connections(&s->desk.peers);
	s->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	s->daemon = s->wake_fd < 0 ? NULL : start_daemon(s, listen_fd);

	int rc = s->daemon ? lanes_start(s->wake_fd, routes->store->gathers, &s->desk.lanes, err)
			   : error_sys(err, "cannot start the HTTP server");

	if (rc == 0 && (errno = pthread_create(&s->thread, NULL, run_loop, s)))
		rc = error_sys(err, "cannot start a thread");
	if (rc < 0) {
		server_free(s);
		return rc;
	}
	pthread_setname_np(s->thread, "http");
	*out = s;
	return 0;
}

bool server_has_turned(struct server *s)
{
	return atomic_exchange(&s->has_turned, false);
}

void server_stop(struct server *s)
{
	shelf_stop(s->desk.routes->shelf);
	s->stop = true;
	eventfd_write(s->wake_fd, 1);
	pthread_join(s->thread, NULL);
	server_free(s);
}
