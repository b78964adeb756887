/* saccade top: a report over the last moments, again and again, of a collector or of this host. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/signals.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "batch/codec.h"
#include "cli/commands.h"
#include "cli/screen.h"
#include "cli/terminal.h"
#include "cli/top_view.h"
#include "collector/ingest/ingest.h"
#include "collector/query/query.h"

#define LOCAL_RATE 199
#define LOCAL_AGE "10s"
/* Agents send every 10 s. */
#define REMOTE_AGE "1m"
#define PIPED_ROWS "25"
#define SCREEN_ROWS "200"

static const struct flag flags[] = {
	{ "by", 0, "KEY,..", "function (the default), leaf, module or any label" },
	{ "sort", 0, "COLUMN", "share (the default), another column or a metric" },
	{ "inclusive", 0, NULL, "count each function with all that it calls" },
	{ "focus", 0, "FUNCTION", "only the stacks that pass through this function" },
	{ "limit", 0, "N", "at most N rows; by default what fits, or " PIPED_ROWS },
	{ "since", 0, "TIME",
	  "how far back to look: " REMOTE_AGE " for a URL, or else " LOCAL_AGE },
	{ "service", 0, "NAME", "only this service" },
	{ "host", 0, "NAME", "only this host" },
	{ "label", 0, "K=V", "only where this holds; also K!=V, K=~REGEX; may be repeated" },
	{ "interval", 0, "TIME", "how often to show it (2s)" },
	{ "count", 'n', "N", "stop after showing it N times, one below the other" },
	{ "token-file", 0, "FILE", "send the token in this file" },
	{ "ca-file", 0, "FILE", "trust these certificates for https" },
	{ 0 },
};

static const struct usage usage = {
	"saccade top",
	"[URL] [FLAGS]",
	"Shows the busiest functions and their metrics, live. Without a URL or $SACCADE_URL, it profiles this host.\n" TOP_KEYS,
	{ flags },
	false,
};

struct top {
	struct source source;
	struct top_view view;
	GArray *params; /* those that no key changes */
	int64_t interval_ns, age_ns, count;
	bool on_screen, ending;
	int status;

	struct agent *agent; /* NULL for a URL */
	GQueue batches;
	struct stop_signals signals;
	uv_timer_t timer;
	uv_signal_t resized;
	uv_poll_t keys;
	int keys_fd;
};

static void close_handle(uv_handle_t *handle)
{
	if (handle->loop)
		uv_close(handle, NULL);
}

static void leave(void *top)
{
	struct top *t = top;

	stop_signals_close(&t->signals);
	close_handle((uv_handle_t *)&t->timer);
	close_handle((uv_handle_t *)&t->resized);
	close_handle((uv_handle_t *)&t->keys);
}

static void end(struct top *t)
{
	if (t->ending)
		return;
	t->ending = true;
	screen_leave();
	if (t->agent)
		agent_stop(t->agent);
	else
		leave(t);
}

static void fail(struct top *t, int rc, const struct error *err)
{
	end(t);
	t->status = log_fail(err, rc == -EINVAL || rc == -E2BIG ? STATUS_USAGE : STATUS_FAILED);
}

static void show(struct top *t)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct error err;

	if (t->ending)
		return;
	top_view_render(&t->view, t->on_screen ? terminal_height() : 0,
			&(struct view){ text, terminal_width() });
	if (t->on_screen)
		screen_show(text->str);
	else if (terminal_print(g_string_append_c(text, '\n'), &err) < 0)
		fail(t, -EIO, &err);
	else if (--t->count == 0)
		end(t);
}

/* A new store each time is the simplest way to forget. */
static int store_batches(struct top *t, struct error *err)
{
	bool duplicate;

	source_clear(&t->source);

	int rc = store_open_sqlite(NULL, &t->source.store, err);

	for (const GList *b = t->batches.head; rc == 0 && b; b = b->next)
		rc = ingest(t->source.store, b->data, (struct receipt){ 0, unix_ns() }, &duplicate,
			    err);
	return rc;
}

/* Once it has worked, a failure is shown above the last answer: a collector may be restarting. */
static int ask(struct top *t, struct error *err)
{
	g_autoptr(GArray) params = g_array_copy(t->params);
	json_t *answer = NULL;
	int rc = t->agent ? store_batches(t, err) : 0;

	top_view_ask(&t->view, params);
	if (rc == 0)
		rc = source_ask(&t->source, "report", params, &answer, err);
	g_free(t->view.trouble);
	t->view.trouble = rc < 0 ? g_strdup(err->text) : NULL;
	if (rc == 0) {
		json_decref(t->view.answer);
		t->view.answer = answer;
	}
	return t->view.answer && t->on_screen ? 0 : rc;
}

static void refresh(struct top *t)
{
	struct error err;
	int rc = t->ending || (t->agent && !t->batches.length) ? 0 : ask(t, &err);

	if (rc < 0)
		fail(t, rc, &err);
	show(t);
}

static void on_timer(uv_timer_t *timer)
{
	struct top *t = timer->data;

	if (!t->view.paused)
		refresh(t);
}

static void on_batch(void *top, const struct sealed_batch *sealed)
{
	struct top *t = top;
	struct batch *b;
	struct error err;

	if (batch_decode(g_bytes_get_data(sealed->bytes, NULL), g_bytes_get_size(sealed->bytes), &b,
			 &err) < 0) {
		fail(t, -EIO, &err);
		return;
	}
	g_queue_push_tail(&t->batches, b);
	while (t->batches.length > t->age_ns / t->interval_ns + 1)
		batch_free(g_queue_pop_head(&t->batches));
	if (!t->view.paused)
		refresh(t);
}

static void on_key(uv_poll_t *poll, int status, int events)
{
	struct top *t = poll->data;
	char key;

	if (status < 0 || read(t->keys_fd, &key, 1) != 1 || key == 'q')
		end(t);
	else if (top_view_press(&t->view, key))
		refresh(t);
	else
		show(t);
}

static void on_resize(uv_signal_t *signal, int number)
{
	show(signal->data);
}

static void on_signal(void *top, int number, bool typed)
{
	end(top);
}

static void take_screen(struct top *t, uv_loop_t *loop)
{
	t->keys_fd = screen_enter();
	uv_signal_init(loop, &t->resized);
	uv_signal_start(&t->resized, on_resize, SIGWINCH);
	if (t->keys_fd >= 0 && uv_poll_init(loop, &t->keys, t->keys_fd) == 0)
		uv_poll_start(&t->keys, UV_READABLE, on_key);
	show(t);
}

static int run(struct top *t)
{
	uv_loop_t *loop = uv_default_loop();
	struct error err;

	t->signals = (struct stop_signals){ on_signal, t };
	t->timer.data = t->resized.data = t->keys.data = t;
	if (stop_signals_start(&t->signals, loop, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	if (t->agent) {
		agent_start(t->agent, loop);
	} else {
		uv_timer_init(loop, &t->timer);
		uv_timer_start(&t->timer, on_timer, 0, (uint64_t)(t->interval_ns / MS));
	}
	if (t->on_screen)
		take_screen(t, loop);
	uv_run(loop, UV_RUN_DEFAULT);
	uv_loop_close(loop);
	return t->status;
}

static int run_locally(struct top *t)
{
	AUTO_SETTINGS struct settings settings = { 0 };
	g_autoptr(Catalog) catalog = NULL;
	g_autoptr(Agent) agent = NULL;
	struct error err;

	settings_init(&settings);
	settings.rate = LOCAL_RATE;
	settings.interval_ns = t->interval_ns;
	if (settings_check(&settings, &err) < 0 || catalog_open(&settings, "", &catalog, &err) < 0)
		return log_fail(&err, STATUS_USAGE);
	if (agent_open(&(struct agent_opts){ catalog, false, on_batch, leave, t }, &agent, &err) <
	    0) {
		log_fail(&err, STATUS_FAILED);
		log_info("to watch a fleet instead, give its collector's URL");
		return STATUS_FAILED;
	}
	t->agent = agent;
	return run(t);
}

static int read_flags(const GArray *given, struct top *t, struct error *err)
{
	static const char *const passed_on[] = { "focus", "limit", "since", "service",
						 "host",  "label", NULL };
	const char *interval = params_get(given, "interval"), *count = params_get(given, "count");
	const char *by = params_get(given, "by");

	t->on_screen = !count && isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
	g_array_append_vals(
		t->params,
		(struct param[]){ { "since", t->source.where ? REMOTE_AGE : LOCAL_AGE },
				  { "limit", t->on_screen ? SCREEN_ROWS : PIPED_ROWS } },
		2);
	ARRAY_EACH(const struct param, p, given) {
		if (g_strv_contains(passed_on, p->name))
			g_array_append_val(t->params, *p);
	}
	t->view.by = by ? by : "function";
	t->view.sort = g_strdup(params_get(given, "sort"));
	t->view.inclusive = params_get(given, "inclusive") != NULL;
	if (parse_duration(params_get(t->params, "since"), &t->age_ns, err) < 0)
		return error_wrap(err, -EINVAL, "since");
	if (!t->source.where && t->age_ns > 10 * MINUTE)
		return error_set(err, -EINVAL,
				 "since: the longest is 10m; for more, use saccade record");
	if (parse_duration(interval ? interval : "2s", &t->interval_ns, err) < 0)
		return error_wrap(err, -EINVAL, "interval");
	if (t->interval_ns < 100 * MS || t->interval_ns > MINUTE)
		return error_set(err, -EINVAL, "interval: choose from 100ms to 1m");
	return count && parse_integer(count, 1, INT32_MAX, &t->count, err) < 0
		       ? error_wrap(err, -EINVAL, "count")
		       : 0;
}

int top_main(int argc, char **argv)
{
	AUTO_ARGS struct args args = { 0 };
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	struct top t = { .params = params };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;

	const char *url = *args.operands ? *args.operands : g_getenv("SACCADE_URL");

	if (*args.operands && args.operands[1])
		return usage_fail(&usage, "unexpected argument '%s'", args.operands[1]);
	if (url && *url && !source_is_url(url))
		return usage_fail(
			&usage,
			"'%s' is not a collector's URL; for a recording, use saccade report", url);
	t.source = (struct source){ url && *url ? url : NULL, params_get(args.flags, "token-file"),
				    params_get(args.flags, "ca-file") };
	if (read_flags(args.flags, &t, &err) < 0) {
		top_view_clear(&t.view);
		return usage_fail(&usage, "%s", err.text);
	}

	g_autofree char *title =
		g_strdup_printf("The last %s of %s", format_duration((double)t.age_ns).text,
				t.source.where ? "the fleet" : g_get_host_name());

	t.view.title = title;
	status = t.source.where ? run(&t) : run_locally(&t);
	g_queue_clear_full(&t.batches, (GDestroyNotify)batch_free);
	source_clear(&t.source);
	top_view_clear(&t.view);
	return status;
}
