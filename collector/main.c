/* saccade-collector: stores the agents' batches, and answers queries. */
#include <signal.h>
#include <string.h>

#include "base/fd.h"
#include "base/flags.h"
#include "base/folder.h"
#include "base/log.h"
#include "collector/http/listen.h"
#include "collector/http/server.h"
#include "collector/token.h"

#define DEFAULT_ADDRESS "127.0.0.1:7470"

static const struct flag flags[] = {
	{ "listen", 0, "HOST:PORT",
	  "where to listen (" DEFAULT_ADDRESS "); port 0 takes a free one" },
	{ "data", 0, "DIR", "where to keep the store (~/.local/share/saccade)" },
	{ "store", 0, "ENGINE", "sqlite, the default" },
	{ "insecure", 0, NULL, "allow an address beyond loopback, without TLS or tokens" },
	{ 0 },
};

static const struct usage usage = {
	"saccade-collector", "[FLAGS]", "Stores the batches that agents send, and answers queries.",
	{ flags },           false,
};

static int serve(int *listen_fd, const char *url, const char *dir, struct error *err)
{
	g_autofree char *path = g_build_filename(dir, "saccade.db", NULL);
	g_autofree char *token = NULL;
	AUTO_CLOSE int lock_fd = -1;
	g_autoptr(Store) store = NULL;
	int rc = folder_claim(dir, "collector", "--data", &lock_fd, err);

	if (rc == 0)
		rc = token_load(dir, &token, err);
	if (rc == 0)
		rc = store_open_sqlite(path, &store, err);
	if (rc < 0)
		return rc;

	struct routes routes = { .store = store, .admin_token = token };
	struct server *server;
	sigset_t stop;
	int number;

	/* The server's threads inherit this, and leave the signals to sigwait(). */
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
	rc = server_start(take_fd(listen_fd), &routes, &server, err);
	if (rc < 0)
		return rc;
	log_info("listening on %s with data in %s", url, dir);
	sigwait(&stop, &number);
	server_stop(server);
	return 0;
}

int main(int argc, char **argv)
{
	AUTO_ARGS struct args args = { 0 };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;

	const char *address = params_get(args.flags, "listen"),
		   *data = params_get(args.flags, "data");
	const char *engine = params_get(args.flags, "store");

	if (*args.operands)
		return usage_fail(&usage, "unexpected argument '%s'", *args.operands);
	if (engine && strcmp(engine, "sqlite") != 0)
		return usage_fail(&usage, "unknown store; the only one is sqlite");

	g_autofree char *dir =
		data ? g_strdup(data) : g_build_filename(g_get_user_data_dir(), "saccade", NULL);
	g_autofree char *url = NULL;
	AUTO_CLOSE int fd = -1;
	int rc = listen_on(address ? address : DEFAULT_ADDRESS,
			   params_get(args.flags, "insecure") != NULL, &fd, &url, &err);

	if (rc < 0)
		return log_fail(&err, rc == -EINVAL ? STATUS_USAGE : STATUS_FAILED);
	signal(SIGPIPE, SIG_IGN);
	/* A write past a limit on file size then fails like one to a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	return serve(&fd, url, dir, &err) < 0 ? log_fail(&err, STATUS_FAILED) : STATUS_DONE;
}
