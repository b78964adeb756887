/* saccade-collector: stores the agents' batches, and answers queries. */
#include <signal.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/flags.h"
#include "base/folder.h"
#include "base/listen.h"
#include "base/log.h"
#include "base/service.h"
#include "base/units.h"
#include "collector/http/options.h"
#include "collector/http/pushes.h"
#include "collector/http/server.h"
#include "collector/names/download.h"
#include "collector/names/reader.h"
#include "collector/store/clickhouse/clickhouse.h"
#include "collector/upkeep/backup.h"
#include "collector/upkeep/data_folder.h"
#include "collector/upkeep/migrate.h"
#include "collector/upkeep/policy.h"

#define DEFAULT_RETRY "10m"
#define DEFAULT_MAX_FILE "8GiB"

static const struct flag flags[] = {
	DATA_FLAG,
	{ "debuginfod", 0, "URL", "fetch debug files from this server; may be repeated" },
	{ "debuginfod-retry", 0, "TIME",
	  "the first wait after a miss (" DEFAULT_RETRY "); later ones double" },
	{ "max-debug-file", 0, "SIZE", "the largest debug file to take (" DEFAULT_MAX_FILE ")" },
	{ 0 },
};

static const struct subcommand commands[] = {
	{ "backup", "copy its data, also while it runs", backup_main },
	{ "migrate", "move its data from SQLite into ClickHouse", migrate_main },
	{ 0 },
};

static const struct usage usage = {
	"saccade-collector",
	"[COMMAND] [FLAGS]",
	"Stores the batches that agents send, answers queries, and pushes settings.",
	{ http_flags, flags, store_flags, cluster_flags, policy_flags, export_flags },
	.commands = commands,
};

struct naming {
	GPtrArray *servers; /* NULL-terminated */
	int64_t retry_ns;
	double max_file_bytes;
};

struct options {
	char *dir;
	struct http_options http;
	struct naming naming;
	struct ch_options database;
	struct cluster_options cluster;
	struct policy policy;
	struct export_opts exporting;
};

static int read_naming(const GArray *params, struct naming *n, struct error *err)
{
	const char *retry = params_get(params, "debuginfod-retry");
	const char *size = params_get(params, "max-debug-file");

	ARRAY_EACH(const struct param, p, params) {
		if (strcmp(p->name, "debuginfod") != 0)
			continue;
		if (download_check_url(p->value, "https://debuginfod.example.org", err) < 0)
			return error_wrap(err, -EINVAL, "--debuginfod");
		g_ptr_array_add(n->servers, (void *)p->value);
	}
	g_ptr_array_add(n->servers, NULL);
	if (parse_duration(retry ? retry : DEFAULT_RETRY, &n->retry_ns, err) < 0)
		return error_wrap(err, -EINVAL, "--debuginfod-retry");
	if (n->retry_ns < SECOND || n->retry_ns > DAY)
		return error_set(err, -EINVAL, "--debuginfod-retry: choose from 1s to 1d");
	if (parse_bytes(size ? size : DEFAULT_MAX_FILE, &n->max_file_bytes, err) < 0)
		return error_wrap(err, -EINVAL, "--max-debug-file");
	if (n->max_file_bytes < 0x1p10 || n->max_file_bytes > 0x1p40)
		return error_set(err, -EINVAL, "--max-debug-file: choose from 1KiB to 1024GiB");
	return 0;
}

/* Until it is told to stop. */
static void follow_signals(const sigset_t *signals, struct access *access, struct server *server,
			   const char *status)
{
	uint64_t beat_ms = service_heartbeat_ms();
	struct timespec beat = { (time_t)(beat_ms / 1000), (long)(beat_ms % 1000 * MS) };

	log_info("%s", status);
	service_ready(status);
	for (int number = 0; number != SIGINT && number != SIGTERM;) {
		number = sigtimedwait(signals, NULL, beat_ms ? &beat : NULL);
		if (number == SIGHUP) {
			service_reloading();
			access_reload(access);
			service_ready(status);
		}
		if (beat_ms && server_has_turned(server))
			service_alive();
	}
	service_stopping();
}

static bool is_shared(const struct options *o)
{
	return o->database.shards->len > 0;
}

static int open_store(const struct options *o, struct store **store, struct tender **tender,
		      struct error *err)
{
	g_autofree char *path = g_build_filename(o->dir, DATA_STORE, NULL);
	struct statvfs disk;
	double disk_bytes = !is_shared(o) && statvfs(o->dir, &disk) == 0
				    ? (double)disk.f_blocks * (double)disk.f_frsize
				    : 0;
	int rc = is_shared(o) ? store_open_clickhouse(&o->database, store, err)
			      : store_open_sqlite(path, store, err);

	if (rc < 0)
		return rc;

	struct retention retention =
		policy_retention(&o->policy, (*store)->ops->status(*store).upgraded, disk_bytes);
	g_autofree char *kept = retention_describe(&retention);

	if (cluster_may_judge(&o->cluster))
		log_info("%s", kept);
	if (is_shared(o) && access(path, F_OK) == 0)
		log_info("%s is not in use; `saccade-collector migrate` moves it into ClickHouse",
			 path);
	(*store)->quota = o->policy.quota;
	return tender_start(*store, retention, tender, err);
}

/* The other threads inherit this, and leave the signals to follow_signals(). */
static sigset_t block_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return signals;
}

static int serve(int *listen_fd, const char *url, struct options *o, struct error *err)
{
	g_autofree char *symbols = g_build_filename(o->dir, DATA_SYMBOLS, NULL);
	g_autofree char *settings = g_build_filename(o->dir, DATA_SETTINGS, NULL);
	g_autoptr(Limiter) senders = limiter_new((int)o->http.max_rate);
	g_autoptr(Limiter) pollers = limiter_new((int)o->http.max_rate);
	g_autoptr(Limiter) readers = limiter_new((int)o->http.max_rate);
	g_autoptr(Access) access = NULL;
	g_autoptr(Store) store = NULL;
	g_autoptr(Tender) tender = NULL;
	g_autoptr(Shelf) shelf = NULL;
	g_autoptr(Helm) helm = NULL;
	g_autoptr(Cluster) cluster = NULL;
	g_autoptr(Debuginfod) debuginfod = NULL;
	g_autoptr(Exports) exports = NULL;
	sigset_t signals = block_signals();
	int rc = http_options_open(&o->http, *listen_fd, o->dir, &access, err);

	if (rc == 0)
		rc = open_store(o, &store, &tender, err);
	if (rc == 0)
		rc = shelf_open(symbols, (uint64_t)o->naming.max_file_bytes, &shelf, err);
	if (rc == 0)
		rc = exports_start(&o->exporting, &exports, err);
	if (rc == 0)
		rc = helm_open(is_shared(o) ? NULL : settings, instant_now(), &helm, err);
	if (rc == 0 && is_shared(o))
		rc = cluster_join(&o->cluster,
				  &(struct cluster_parts){ o->dir, store, helm, access, shelf },
				  &cluster, err);
	if (rc != 0)
		return rc;

	struct routes routes = { .store = store,
				 .tender = tender,
				 .shelf = shelf,
				 .exports = exports,
				 .helm = helm,
				 .cluster = cluster,
				 .access = access,
				 .senders = senders,
				 .pollers = pollers,
				 .readers = readers };
	struct debuginfod_opts opts = { (const char *const *)o->naming.servers->pdata,
					o->naming.retry_ns };
	struct server *server;

	if (*opts.urls)
		routes.debuginfod = debuginfod = debuginfod_start(&opts, store, shelf);
	rc = server_start(take_fd(listen_fd), &routes, &server, err);
	if (rc < 0)
		return rc;

	g_autofree char *status = g_strdup_printf(
		"listening on %s%s with data in %s%s", access_tls(access) ? "https" : "http",
		strchr(url, ':'), is_shared(o) ? "ClickHouse and " : "", o->dir);

	follow_signals(&signals, access, server, status);
	store->ops->interrupt(store);
	server_stop(server);
	return 0;
}

static int read_options(const GArray *params, struct options *o, struct error *err)
{
	*o = (struct options){ data_folder(params), .naming = { g_ptr_array_new() },
			       .exporting = { g_ptr_array_new() } };
	if (ch_options_read(params, &o->database, err) < 0 ||
	    cluster_options_read(params, is_shared(o), &o->cluster, err) < 0 ||
	    http_options_read(params, &o->http, err) < 0 ||
	    read_naming(params, &o->naming, err) < 0 || policy_read(params, &o->policy, err) < 0 ||
	    export_opts_read(params, &o->exporting, err) < 0)
		return -EINVAL;
	o->http.follows = !cluster_may_judge(&o->cluster);
	return 0;
}

static void options_clear(struct options *o)
{
	http_options_clear(&o->http);
	ch_options_clear(&o->database);
	g_clear_pointer(&o->naming.servers, g_ptr_array_unref);
	g_clear_pointer(&o->exporting.pins, g_ptr_array_unref);
	g_free(o->dir);
}

int main(int argc, char **argv)
{
	AUTO_ARGS struct args args = { 0 };
	__attribute__((cleanup(options_clear))) struct options o = { 0 };
	const struct subcommand *command = usage_command(&usage, argv[1]);
	struct error err;
	int status;

	reader_run_if_child(argc, argv);
	if (command)
		return command->run(argc - 1, argv + 1);
	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;
	if (*args.operands)
		return usage_fail(&usage, "unexpected argument '%s'", *args.operands);
	if (read_options(args.flags, &o, &err) < 0)
		return usage_fail(&usage, "%s", err.text);

	g_autofree char *url = NULL;
	AUTO_CLOSE int fd = -1, lock_fd = -1;
	int rc = listen_on(o.http.address, o.http.danger, &fd, &url, &err);

	if (rc == -EINVAL)
		return log_fail(&err, STATUS_USAGE);
	/* A collector that has the folder is likely to have the port too, and is the real cause. */
	if (folder_claim(o.dir, "collector", "--data", &lock_fd, &err) < 0 || rc < 0)
		return log_fail(&err, STATUS_FAILED);
	server_tune_memory();
	signal(SIGPIPE, SIG_IGN);
	/* A write past a limit on file size then fails like one to a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	return serve(&fd, url, &o, &err) < 0 ? log_fail(&err, STATUS_FAILED) : STATUS_DONE;
}
