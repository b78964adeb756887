/* saccade stat */
#include <string.h>

#include "agent/counting/abacus.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/outfile.h"
#include "cli/commands.h"
#include "cli/stat/line.h"
#include "cli/stat/session.h"
#include "cli/stat/view.h"
#include "cli/terminal.h"
#include "collector/query/query.h"

#define LEAST_INTERVAL_NS (10 * MS)
#define MOST_TASKS (4 << 20)

static const struct flag own_flags[] = {
	{ "events", 'e', "EVENT,..", "count these events" },
	{ "every", 'I', "MS", "a line for each interval: milliseconds, or a time such as 2s" },
	{ "format", 0, "FORMAT", "table, json, csv" },
	{ "output", 'o', "FILE", "write to this file" },
	{ "live-latency", 0, NULL, "sample the latencies for EVENT:R in this run" },
	{ "plain", 0, NULL, "open counters of its own, as perf does" },
	{ "max-tasks", 0, "N",
	  "follow up to N descendants at a time (" G_STRINGIFY(SCOPE_USUAL_TASKS) ")" },
	{ 0 },
};

struct stat_run {
	struct session session;
	const struct stat_format *format;
	struct slate *slate;
	struct abacus *abacus;
	struct outfile *file; /* or NULL */
	GPtrArray *timed;     /* the events whose latencies the metrics use */
	struct perf_count *totals;
	int64_t start_ns, read_ns;
	bool begun, failed;
};

static void stat_run_clear(struct stat_run *r)
{
	session_clear(&r->session);
	abacus_free(r->abacus);
	slate_free(r->slate);
	outfile_free(r->file);
	g_ptr_array_unref(r->timed);
	g_free(r->totals);
}

static char *shortfall_of(const struct stat_run *r, const struct cgroup_folder *cgroup)
{
	if (cgroup && !cgroupfs_still_exists(cgroup))
		return g_strdup_printf(
			"%s was removed, and a new cgroup of that name is not counted",
			cgroup->path);
	return g_strdup(abacus_info(r->abacus)->shortfall);
}

/* counts is NULL for the whole run. */
static void render_row(const struct stat_run *r, guint row, const struct perf_count *counts,
		       int64_t since_ns, const struct view *view)
{
	const struct session *s = &r->session;
	const struct abacus_info *info = abacus_info(r->abacus);
	const struct catalog *catalog = r->slate->catalog;
	const struct cgroup_folder *cgroup =
		s->scope.kind == SCOPE_CGROUPS
			? ARRAY_AT(s->scope.cgroups, struct cgroup_folder, row)
			: NULL;
	size_t first = (size_t)row * r->slate->events->len;
	g_autofree char *shortfall = shortfall_of(r, cgroup);
	g_autofree char *valid = shortfall ? g_utf8_make_valid(shortfall, -1) : NULL;
	json_auto_t *live = s->stopwatch ? stopwatch_json(s->stopwatch, row, !counts) : NULL;
	json_auto_t *line = json_pack(
		"{si ss so* so* ss sf sf so*}", "schema", QUERY_SCHEMA, "mode",
		info->shared ? "shared" : "plain", "mode_reason",
		info->why_plain ? json_any_text(info->why_plain) : NULL, "cgroup",
		cgroup ? json_any_text(cgroup->name) : NULL, "time", format_time(unix_ns()).text,
		"elapsed", (double)(r->read_ns - r->start_ns) / SECOND, "seconds",
		(double)(r->read_ns - since_ns) / SECOND, "whole", counts ? NULL : json_true());

	stat_line_fill(
		&(struct stat_reading){ r->slate,
					(counts ? counts : r->totals) + first,
					s->interval_ns ? r->totals + first : NULL,
					valid,
					{ live,
					  { catalog->settings->calibration },
					  ((struct core_type *)catalog->types->pdata[0])->cpuid } },
		line);
	r->format->render(line, view);
}

static int write_out(struct stat_run *r, const GString *text, struct error *err)
{
	if (!r->file)
		return terminal_print(text, err);

	int rc = outfile_write(r->file, text->str, text->len, err);

	return rc < 0 ? rc : outfile_publish(r->file, err);
}

static bool on_interval(void *ctx, bool is_last)
{
	struct stat_run *r = ctx;
	guint rows = scope_rows(&r->session.scope), n = rows * r->slate->events->len;
	g_autofree struct perf_count *counts = g_new0(struct perf_count, n);
	g_autoptr(GString) text = g_string_new(NULL);
	struct view view = { text, r->file ? 0 : terminal_width() };
	int64_t since_ns = r->read_ns;
	struct error err;

	r->read_ns = monotonic_ns();
	abacus_read(r->abacus, counts);
	if (r->session.stopwatch)
		stopwatch_lap(r->session.stopwatch);
	for (guint i = 0; i < n; i++)
		perf_count_add(&r->totals[i], counts[i]);
	if (!r->begun && r->format->begin)
		r->format->begin(text);
	r->begun = true;
	for (guint row = 0; (r->session.interval_ns || !r->format->sums_up) && row < rows; row++)
		render_row(r, row, counts, since_ns, &view);
	for (guint row = 0; is_last && r->format->sums_up && row < rows; row++)
		render_row(r, row, NULL, r->start_ns, &view);
	r->failed = write_out(r, text, &err) < 0;
	if (r->failed)
		log_fail(&err, STATUS_FAILED);
	return !r->failed;
}

/* With -e alone, a built-in metric is shown only if it comes for free. */
static int fill_slate(struct stat_run *r, const struct catalog *c, struct error *err)
{
	static const char *const usual[] = { "task-clock", "context-switches", "cpu-migrations",
					     "page-faults" };
	const struct settings *s = c->settings;
	int rc = 0;

	r->slate = slate_new(c);
	for (size_t i = 0; !s->events->len && !s->metrics->len && i < G_N_ELEMENTS(usual); i++)
		slate_add_event(r->slate, usual[i], false, err);
	ARRAY_EACH(const struct mention, m, s->events) {
		if (slate_add_event(r->slate, m->name, true, err) < 0)
			return error_wrap(err, -EINVAL, "%s", m->place);
	}
	for (guint i = 0; rc == 0 && i < c->chosen->len; i++) {
		const char *name = c->chosen->pdata[i];

		if (!s->events->len || s->metrics->len ||
		    !library_find(c->library, name, "cpu")->builtin ||
		    slate_can_show(r->slate, name))
			rc = slate_add_metric(r->slate, name, err);
	}
	slate_list_latencies(r->slate, r->timed);
	return rc;
}

static int read_interval(const char *text, int64_t *ns, struct error *err)
{
	static const struct unit bare[] = { { "", MS }, { 0 } };
	double amount;

	if (parse_quantity(text, bare, "", &amount, NULL, err) == 0)
		*ns = (int64_t)fmin(amount, 2.0 * DAY);
	else if (parse_duration(text, ns, err) < 0)
		return error_wrap(err, -EINVAL, "-I");
	if (*ns < LEAST_INTERVAL_NS || *ns > DAY)
		return error_set(err, -EINVAL, "-I: %s is out of range; use 10ms to 24h", text);
	return 0;
}

static int read_flags(struct stat_run *r, const struct args *args, struct error *err)
{
	const char *format = params_get(args->flags, "format"),
		   *every = params_get(args->flags, "every");
	const char *tasks = params_get(args->flags, "max-tasks");
	int64_t max_tasks = SCOPE_USUAL_TASKS;

	for (r->format = stat_formats;
	     format && r->format->name && strcmp(r->format->name, format) != 0;)
		r->format++;
	if (!r->format->name)
		return error_set(err, -EINVAL, "unknown format '%s'; choose from table, json, csv",
				 format);
	if (every && read_interval(every, &r->session.interval_ns, err) < 0)
		return -EINVAL;
	if (tasks && parse_integer(tasks, 1, MOST_TASKS, &max_tasks, err) < 0)
		return error_wrap(err, -EINVAL, "max-tasks");

	int rc = session_read(&r->session, args, err);

	r->session.scope.max_tasks = (uint32_t)max_tasks;
	return rc;
}

static int start_counting(struct stat_run *r, const GArray *flags, struct error *err)
{
	const char *output = params_get(flags, "output");
	struct session *s = &r->session;
	int rc = session_open(s, err);

	if (rc == 0 && output && strcmp(output, "-") != 0)
		rc = outfile_open(output, &r->file, err);
	if (rc == 0 && params_get(flags, "live-latency"))
		s->stopwatch = stopwatch_open(r->slate->catalog, &s->scope, r->timed);
	if (rc == 0)
		rc = abacus_open(r->slate, &s->scope, params_get(flags, "plain") != NULL,
				 &r->abacus, err);
	if (rc != 0)
		return rc;
	r->start_ns = r->read_ns = monotonic_ns();
	r->totals =
		g_new0(struct perf_count, (size_t)scope_rows(&s->scope) * r->slate->events->len);
	s->on_interval = on_interval;
	s->ctx = r;
	if (abacus_info(r->abacus)->why_alone)
		log_warn("some counters are not shared with other runs: %s",
			 abacus_info(r->abacus)->why_alone);
	if (s->stopwatch && !r->timed->len)
		log_warn("no metric has an EVENT:R, so --live-latency does nothing");
	return slate_check_named(r->slate, err);
}

int stat_main(int argc, char **argv)
{
	g_autofree struct flag *setting_flags = settings_flags(FOR_STAT);
	const struct usage usage = {
		"saccade stat",
		"[FLAGS] (-a | -p PID | -t TID | -G CGROUP | -- COMMAND)",
		"Counts events exactly, until the command or process ends, or Ctrl-C. All runs share their counters.",
		{ session_flags, own_flags, setting_flags },
		true,
	};
	AUTO_ARGS struct args args = { 0 };
	AUTO_SETTINGS struct settings settings = { 0 };
	g_autoptr(Catalog) catalog = NULL;
	__attribute__((cleanup(stat_run_clear))) struct stat_run r = { .timed = g_ptr_array_new() };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;
	settings_init(&settings);

	int rc = read_flags(&r, &args, &err);

	if (rc < 0)
		return log_fail(&err, rc == -EINVAL ? STATUS_USAGE : STATUS_FAILED);
	if (settings_apply_flags(&settings, args.flags, &err) < 0 ||
	    catalog_open(&settings, "", &catalog, &err) < 0 ||
	    catalog_check_metrics(catalog, &err) < 0 || fill_slate(&r, catalog, &err) < 0)
		return log_fail(&err, STATUS_USAGE);
	if (start_counting(&r, args.flags, &err) < 0 || session_run(&r.session, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	if (r.session.stopwatch && stopwatch_lost(r.session.stopwatch))
		log_warn("lost %" G_GUINT64_FORMAT " samples of latencies",
			 stopwatch_lost(r.session.stopwatch));
	return r.failed ? STATUS_FAILED : r.session.target.status;
}
