/* Moves what a data folder has into ClickHouse: its store, its settings and its debug files. */
#include "collector/upkeep/migrate.h"

#include <fcntl.h>
#include <signal.h>

#include "base/fd.h"
#include "base/folder.h"
#include "base/log.h"
#include "collector/cluster/files.h"
#include "collector/cluster/shared.h"
#include "collector/rollout/helm.h"
#include "collector/rollout/journal.h"
#include "collector/store/clickhouse/clickhouse.h"
#include "collector/store/clickhouse/import.h"
#include "collector/upkeep/data_folder.h"

#define SETTINGS_SECONDS 600
#define LINE_NS (10 * SECOND)

/* Whether the store has no versions of settings but these, as after a try that was cut short. */
static bool has_room_for(json_t *papers, const struct versions *ours)
{
	const char *name;
	json_t *paper;

	json_object_foreach(papers, name, paper) {
		const struct version *v = versions_find(ours, integer_at(paper, "version"));

		if (g_str_has_prefix(name, SHARED_SETTINGS) &&
		    (!v || strcmp(text_at(v->record, "id"), text_at(paper, "id")) != 0))
			return false;
	}
	return true;
}

static int move_settings(const char *dir, struct store *to, struct error *err)
{
	g_autofree char *folder = g_build_filename(dir, DATA_SETTINGS, NULL);
	struct ch_session s = ch_begin(ch_first_shard(to), SETTINGS_SECONDS, NULL);
	json_auto_t *papers = ch_read_papers(&s, PAPER_SHARED);
	struct versions ours;

	versions_init(&ours);

	int rc = journal_load(folder, instant_now(), &ours, err);
	bool has_room = has_room_for(papers, &ours);

	if (rc == 0 && !has_room && ours.all->len)
		log_warn("ClickHouse has pushed settings of its own, so those in %s are left out",
			 folder);
	for (guint i = 0; rc == 0 && has_room && i < ours.all->len; i++) {
		const json_t *record = journal_record(ours.all->pdata[i]);
		g_autofree char *name = shared_version_name(record);

		if (!json_object_get(papers, name))
			ch_write_paper(&s, PAPER_SHARED, name, record);
	}
	versions_clear(&ours);
	return rc < 0 ? rc : ch_end(&s, err);
}

static int move_debug_files(const char *dir, struct store *to, struct error *err)
{
	g_autofree char *folder = g_build_filename(dir, DATA_SYMBOLS, NULL);
	g_autoptr(GDir) list = g_dir_open(folder, 0, NULL);

	if (!list)
		return errno == ENOENT ? 0 : error_sys(err, "cannot read %s", folder);
	for (const char *name; (name = g_dir_read_name(list));) {
		if (!shelf_is_original(name))
			continue;

		g_autofree char *path = g_build_filename(folder, name, NULL);
		AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

		log_progress("debug file %s", name);
		if (fd < 0)
			return error_sys(err, "cannot read %s", path);
		if (files_share(ch_first_shard(to), fd, NULL, err) < 0)
			return error_wrap(err, -EIO, "%s", path);
	}
	return 0;
}

/* A terminal has one line that changes, and a log a new one now and then. */
static void show(struct import_progress p, int64_t *due_ns)
{
	g_autofree char *text =
		g_strdup_printf("%" PRId64 " of %" PRId64 " periods of roll-ups, %" PRId64
				" of %" PRId64 " batches",
				p.periods, p.all_periods, p.batches, p.all_batches);

	if (isatty(STDERR_FILENO)) {
		log_progress("%s", text);
	} else if (monotonic_ns() >= *due_ns) {
		log_info("%s", text);
		*due_ns = monotonic_ns() + LINE_NS;
	}
}

static void sum_up(const char *dir, struct import_progress p)
{
	if (p.left_out)
		log_warn("%" PRId64
			 " batches or roll-ups are damaged or too large, and were left out",
			 p.left_out);
	if (p.had)
		log_warn("agents had sent %" PRId64
			 " of the batches to ClickHouse before this began; "
			 "roll-ups may count those twice",
			 p.had);
	log_info("ClickHouse has the %" PRId64
		 " batches of %s, with its roll-ups, settings and debug "
		 "files; the folder is as it was",
		 p.all_batches, dir);
}

static int move_all(const char *dir, struct store *from, struct store *to, struct error *err)
{
	g_autoptr(Import) import = NULL;
	int64_t due_ns = 0;
	int rc = import_begin(from, to, &import, err);

	if (rc < 0)
		return rc;
	if (!import_progress(import).is_new)
		log_info("going on from an earlier run");
	/* Settings come early, since collectors may start meanwhile. */
	if (!import_progress(import).is_done)
		rc = move_settings(dir, to, err);
	while (rc == 0 && !import_progress(import).is_done && (rc = import_step(import, err)) == 0)
		show(import_progress(import), &due_ns);
	if (rc == 0)
		rc = move_debug_files(dir, to, err);
	log_progress_end();
	if (rc < 0)
		return error_wrap(err, rc, "stopped; the same command goes on from here");
	sum_up(dir, import_progress(import));
	return 0;
}

static int migrate(const char *dir, const struct ch_options *target, struct error *err)
{
	g_autofree char *path = g_build_filename(dir, DATA_STORE, NULL);
	AUTO_CLOSE int lock_fd = -1;
	g_autoptr(Store) from = NULL, to = NULL;

	if (access(path, R_OK) < 0)
		return error_set(err, -EIO,
				 "cannot read %s: %s; name the collector's folder with --data",
				 path, g_strerror(errno));
	if (folder_claim(dir, "collector", "--data", &lock_fd, err) < 0 ||
	    store_open_clickhouse(target, &to, err) < 0 || store_open_sqlite(path, &from, err) < 0)
		return -EIO;
	return move_all(dir, from, to, err);
}

int migrate_main(int argc, char **argv)
{
	static const struct flag flags[] = { DATA_FLAG, { 0 } };
	static const struct usage usage = {
		"saccade-collector migrate",
		"[--data DIR] --store clickhouse+http://..",
		"Copies a stopped collector's SQLite store, settings and debug files into ClickHouse.\n"
		"If it is cut short, the same command goes on from there.",
		{ flags, store_flags },
		false,
	};
	AUTO_ARGS struct args args = { 0 };
	AUTO_CH_OPTIONS struct ch_options target = { 0 };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;
	if (*args.operands)
		return usage_fail(&usage,
				  "name the folder with --data, and ClickHouse with --store");
	if (ch_options_read(args.flags, &target, &err) < 0)
		return usage_fail(&usage, "%s", err.text);
	if (params_get(args.flags, "insert-every"))
		return usage_fail(&usage, "--insert-every is for a collector that takes batches");
	if (!target.shards->len)
		return usage_fail(&usage, "name where to with --store clickhouse+http://HOST:8123");

	g_autofree char *dir = data_folder(args.flags);

	signal(SIGPIPE, SIG_IGN);
	return migrate(dir, &target, &err) < 0 ? log_fail(&err, STATUS_FAILED) : STATUS_DONE;
}
