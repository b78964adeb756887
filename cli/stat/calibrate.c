/* saccade calibrate */
#include "agent/counting/slate.h"
#include "agent/host.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/outfile.h"
#include "cli/commands.h"
#include "cli/stat/session.h"
#include "settings/calibration.h"

#define DEFAULT_FILE "saccade-latency.json"
#define DEFAULT_DURATION_NS (10 * SECOND)

static const struct flag own_flags[] = {
	{ "output", 'o', "FILE", "write to this file (" DEFAULT_FILE ")" },
	{ "events", 'e', "EVENT,..",
	  "measure these, besides those that the metrics have as EVENT:R" },
	{ 0 },
};

struct calibration_run {
	struct session session;
	struct slate *slate;
	GPtrArray *named, *events;
	struct outfile *file;
	json_t *data;
};

static void calibration_run_clear(struct calibration_run *r)
{
	session_clear(&r->session);
	slate_free(r->slate);
	g_ptr_array_unref(r->named);
	g_ptr_array_unref(r->events);
	outfile_free(r->file);
	json_decref(r->data);
}

static int choose_events(struct calibration_run *r, const struct catalog *c, struct error *err)
{
	r->slate = slate_new(c);
	ARRAY_EACH(const struct mention, m, c->settings->events) {
		char *event = latency_event(m->name);

		g_ptr_array_add(r->named, event ? event : g_strdup(m->name));
	}
	g_ptr_array_extend(r->events, r->named, NULL, NULL);
	for (guint i = 0; i < c->chosen->len; i++)
		slate_bind_metric(r->slate, c->chosen->pdata[i]);
	slate_list_latencies(r->slate, r->events);
	if (r->events->len > CALIBRATION_MAX_EVENTS)
		return error_set(err, -EINVAL, "the limit is %d events", CALIBRATION_MAX_EVENTS);
	if (r->events->len == 0)
		return error_set(
			err, -EINVAL,
			"no metric has an EVENT:R; name events with -e, or metrics with --metrics-file or --formula");
	return 0;
}

/* What is not measured now is kept from that file. */
static int start_from(struct calibration_run *r, const struct catalog *c, const char *path,
		      struct error *err)
{
	json_auto_t *sheet = NULL;

	if (!path) {
		r->data = json_object();
		return 0;
	}
	if (calibration_read(path, &sheet, &r->data, err) < 0)
		return -EINVAL;
	if (latency_sheet_is_foreign(sheet, ((struct core_type *)c->types->pdata[0])->cpuid))
		return error_set(err, -EINVAL,
				 "%s is from another CPU model, and one file is for one model",
				 path);
	return 0;
}

/* Fails before the command has run for nothing. */
static int start_sampling(struct calibration_run *r, const char *path, struct error *err)
{
	struct session *s = &r->session;
	int rc = session_open(s, err);

	if (rc < 0)
		return rc;
	s->stopwatch = stopwatch_open(r->slate->catalog, &s->scope, r->events);
	for (guint i = 0; i < r->events->len; i++)
		if (!stopwatch_why_not(s->stopwatch, i))
			return outfile_open(path, &r->file, err);
	return error_set(
		err, -ENOTSUP,
		"cannot measure the latency of %s: %s; that takes an Intel CPU with timed PEBS",
		(char *)*r->events->pdata, stopwatch_why_not(s->stopwatch, 0));
}

/* Returns how many were measured. */
static guint add_measured(struct calibration_run *r)
{
	json_auto_t *live = NULL;
	const char *event;
	json_t *sum;
	guint n = 0;

	stopwatch_lap(r->session.stopwatch);
	live = stopwatch_json(r->session.stopwatch, 0, true);
	json_object_foreach(live, event, sum) {
		if (has_number(sum, "value"))
			calibration_put(r->data, event, number_at(sum, "min"),
					number_at(sum, "max"), number_at(sum, "value"));
		else
			log_warn("no latency of %s: %s", event, text_at(sum, "reason"));
		n += has_number(sum, "value");
	}
	if (stopwatch_lost(r->session.stopwatch))
		log_warn("lost %" G_GUINT64_FORMAT " samples",
			 stopwatch_lost(r->session.stopwatch));
	return n;
}

static int conclude(struct calibration_run *r, const char *path)
{
	guint n = add_measured(r);
	g_autofree char *model = host_cpu_model();
	g_autofree char *text = calibration_text(
		r->data, ((struct core_type *)r->slate->catalog->types->pdata[0])->cpuid, model);
	struct error err;

	if (n == 0) {
		log_info("nothing was measured, so %s is as it was", path);
		return STATUS_NO_DATA;
	}
	if (outfile_write(r->file, text, strlen(text), &err) < 0 ||
	    outfile_publish(r->file, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	log_info("wrote the latencies of %u events to %s", n, path);
	return r->session.target.status;
}

/* Unlike `stat`, it needs no scope: it then takes the host, for a while. */
static int read_scope(struct session *s, struct args *args, struct error *err)
{
	static const char *const scopes[] = { "all", "pid", "tid", "cgroup" };
	bool given = *args->operands;

	for (size_t i = 0; i < G_N_ELEMENTS(scopes); i++)
		given |= params_get(args->flags, scopes[i]) != NULL;
	if (!given) {
		g_array_append_vals(args->flags, &(struct param){ "all", "" }, 1);
		s->duration_ns = DEFAULT_DURATION_NS;
	}

	int rc = session_read(s, args, err);

	return rc == 0 && scope_rows(&s->scope) > 1 ? error_set(err, -EINVAL, "name one cgroup")
						    : rc;
}

int calibrate_main(int argc, char **argv)
{
	g_autofree struct flag *setting_flags = settings_flags(FOR_STAT);
	const struct usage usage = {
		"saccade calibrate",
		"[FLAGS] [-a | -p PID | -- COMMAND]",
		"Measures the latencies for EVENT:R into a file, by default on every CPU for 10 s.\nWith --calibration, it keeps that file's others.",
		{ own_flags, session_flags, setting_flags },
		true,
	};
	AUTO_ARGS struct args args = { 0 };
	AUTO_SETTINGS struct settings settings = { 0 };
	g_autoptr(Catalog) catalog = NULL;
	__attribute__((cleanup(calibration_run_clear))) struct calibration_run r = {
		.named = g_ptr_array_new_with_free_func(g_free), g_ptr_array_new()
	};
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;
	settings_init(&settings);

	const char *output = params_get(args.flags, "output"),
		   *path = output ? output : DEFAULT_FILE;
	int rc = strcmp(path, "-") == 0
			 ? error_set(&err, -EINVAL,
				     "-o takes a file's name, since it adds to that file")
			 : read_scope(&r.session, &args, &err);

	if (rc < 0)
		return log_fail(&err, rc == -EINVAL ? STATUS_USAGE : STATUS_FAILED);
	if (settings_apply_flags(&settings, args.flags, &err) < 0 ||
	    catalog_open(&settings, "", &catalog, &err) < 0 ||
	    start_from(&r, catalog, params_get(args.flags, "calibration"), &err) < 0 ||
	    choose_events(&r, catalog, &err) < 0)
		return log_fail(&err, STATUS_USAGE);
	if (start_sampling(&r, path, &err) < 0 || session_run(&r.session, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	return conclude(&r, path);
}
