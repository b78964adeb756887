#include "agent/push/tuner.h"

#include <math.h>
#include <unistd.h>

#include "agent/push/tuning.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/json_file.h"
#include "base/log.h"
#include "exporter/poller.h"
#include "settings/push.h"
#include "settings/show.h"

#define STATE_FILE "pushed.json"
#define PROVEN_MS (10 * MINUTE / MS)

struct tuner {
	struct tuner_opts opts;
	struct agent *agent;
	struct poller *poller;
	struct holdings holdings;
	char *path;     /* or NULL */
	char *tag;      /* of the last offer; or NULL */
	char *start_id; /* tells the collector of a restart */

	struct tuning *running;           /* NULL after a change has failed */
	struct tuning *trying;            /* while a change is under way */
	const struct settings *candidate; /* for opts.local; or NULL */
	bool tries_candidate;
	uv_timer_t expiry, proof, ending;
	bool is_stopping, has_failed;
	struct error failure;
};

static double now(void)
{
	return (double)monotonic_ns() / SECOND;
}

static double unix_now(void)
{
	return (double)unix_ns() / SECOND;
}

static char *path_in(const struct settings *local)
{
	return local->state_dir ? g_build_filename(local->state_dir, STATE_FILE, NULL) : NULL;
}

/* Fails with -ENOENT if nothing was ever pushed. */
static int recall(struct holdings *h, const char *path, struct error *err)
{
	json_auto_t *saved = NULL;
	int rc = path ? json_file_read(path, &saved, err) : -ENOENT;

	if (rc == 0 && (rc = holdings_load(h, saved, now(), unix_now(), err)) < 0)
		return error_wrap(err, rc, "%s", path);
	return rc;
}

/* A full disk must not hold up a rollback, so the change goes ahead all the same. */
static void remember(const struct tuner *t)
{
	json_auto_t *state = holdings_save(&t->holdings, now(), unix_now());
	struct error err;

	if (!t->path || (!json_array_size(t->holdings.offered) && access(t->path, F_OK) < 0))
		return;
	if (json_file_write(t->path, state, &err) < 0)
		log_warn("a restart may bring other settings until the collector answers: %s",
			 err.text);
}

static void tell_of_crashes(const struct holdings *h)
{
	const char *id;
	json_t *refusal;

	json_object_foreach(h->refused, id, refusal)
		log_warn("dropped version %" JSON_INTEGER_FORMAT " of the pushed settings: %s",
			 integer_at(refusal, "version"), text_at(refusal, "reason"));
}

static int open_agent(struct tuner *t, struct error *err)
{
	for (;;) {
		g_autoptr(Tuning) tuning = NULL;
		int rc = tuning_choose(t->opts.local, &t->holdings, now(), &tuning, err);

		if (rc < 0)
			return rc;
		holdings_try(&t->holdings, tuning->layers);
		remember(t);
		t->opts.agent.catalog = tuning->catalog;
		rc = agent_open(&t->opts.agent, &t->agent, err);
		if (rc == 0)
			t->running = g_steal_pointer(&tuning);
		if (rc == 0 || !tuning_refuse(tuning, &t->holdings, err))
			return rc;
	}
}

static void settle(struct tuner *t);

static void on_offer(void *tuner, const char *tag, json_t *layers)
{
	struct tuner *t = tuner;
	struct error err;

	g_free(t->tag);
	t->tag = g_strdup(tag);
	if (holdings_offer(&t->holdings, layers, t->running ? t->running->layers : NULL, now(),
			   &err) < 0)
		log_warn("ignoring what the collector offers: %s", err.text);
	if (!t->trying)
		settle(t);
}

int tuner_open(const struct tuner_opts *opts, struct tuner **out, struct error *err)
{
	struct tuner *t = *out = g_new(struct tuner, 1);

	*t = (struct tuner){ *opts, .path = path_in(opts->local),
			     .start_id = g_uuid_string_random() };
	holdings_init(&t->holdings);

	int rc = recall(&t->holdings, t->path, err);

	if (rc < 0 && rc != -ENOENT)
		log_warn("starting without pushed settings, until the collector answers: %s",
			 err->text);
	/* The host or the agent may have changed since. */
	holdings_reconsider(&t->holdings);
	tell_of_crashes(&t->holdings);
	return open_agent(t, err);
}

struct agent *tuner_agent(const struct tuner *t)
{
	return t->agent;
}

static void on_expiry(uv_timer_t *timer)
{
	struct tuner *t = timer->data;

	holdings_reconsider(&t->holdings);
	settle(t);
}

static void on_proof(uv_timer_t *timer)
{
	struct tuner *t = timer->data;

	holdings_trust(&t->holdings, t->running->layers);
	remember(t);
}

static void announce(struct tuner *t, bool is_change)
{
	const struct tuning *r = t->running;
	const json_t *item;
	size_t i;

	if (r->settings.config_version)
		log_info("running version %" G_GUINT64_FORMAT " of the pushed settings",
			 r->settings.config_version);
	else if (is_change)
		log_info("running this host's own settings again");
	json_array_foreach(r->overridden, i, item)
		log_info("this host's own %s stands over version %" JSON_INTEGER_FORMAT "'s",
			 text_at(item, "setting"), integer_at(item, "version"));
	if (t->holdings.suspect)
		uv_timer_start(&t->proof, on_proof, PROVEN_MS, 0);
	t->opts.on_tuned(t->opts.agent.ctx, &r->settings, agent_info(t->agent));
}

static void rest(struct tuner *t)
{
	json_t *report = tuning_report(t->running, t->opts.local, &t->holdings);
	double left = layers_end(t->running->layers) - now();

	json_object_update_new(report, json_pack("{ss ss?}", "start", t->start_id, "tag", t->tag));
	poller_ask(t->poller, report);
	if (isfinite(left))
		uv_timer_start(&t->expiry, on_expiry, (uint64_t)ceil(1000 * fmax(left, 0)), 0);
}

/* On a turn of its own, since the poller cannot be stopped from within its callback. */
static void on_ending(uv_timer_t *timer)
{
	struct tuner *t = timer->data;

	if (t->trying)
		return;
	uv_close((uv_handle_t *)&t->expiry, NULL);
	uv_close((uv_handle_t *)&t->proof, NULL);
	uv_close((uv_handle_t *)&t->ending, NULL);
	poller_stop(t->poller);
	agent_stop(t->agent);
}

void tuner_stop(struct tuner *t)
{
	t->is_stopping = true;
	if (!uv_is_closing((uv_handle_t *)&t->ending))
		uv_timer_start(&t->ending, on_ending, 0, 0);
}

static void give_up(struct tuner *t, const struct error *failure)
{
	t->failure = *failure;
	t->has_failed = true;
	tuner_stop(t);
}

static void end_reload(struct tuner *t, const struct error *failure)
{
	const struct settings *candidate = g_steal_pointer(&t->candidate);

	t->tries_candidate = false;
	if (failure)
		holdings_reconsider(&t->holdings);
	else
		t->opts.local = candidate;
	t->opts.on_reloaded(t->opts.agent.ctx, failure);
}

static void on_changed(void *tuner, const struct error *failure)
{
	struct tuner *t = tuner;
	g_autoptr(Tuning) tried = g_steal_pointer(&t->trying);

	bool is_reload = t->tries_candidate;

	tuning_free(g_steal_pointer(&t->running));
	if (!failure) {
		t->running = g_steal_pointer(&tried);
		announce(t, !is_reload);
	}
	/* A push may be to blame, so a reload has failed only once it has been tried without. */
	if (!failure || !tuning_refuse(tried, &t->holdings, failure)) {
		if (is_reload)
			end_reload(t, failure);
		else if (failure)
			give_up(t, failure);
	}
	if (t->is_stopping)
		tuner_stop(t);
	else
		settle(t);
}

/* Takes the agent one step toward what it should run. */
static void settle(struct tuner *t)
{
	g_autoptr(Tuning) best = NULL;
	struct error err;

	uv_timer_stop(&t->expiry);
	if (t->is_stopping)
		return;
	if (t->candidate && tuning_choose(t->candidate, &t->holdings, now(), &best, &err) < 0)
		end_reload(t, &err);
	t->tries_candidate = best != NULL;
	if (!best && tuning_choose(t->opts.local, &t->holdings, now(), &best, &err) < 0) {
		give_up(t, &err);
		return;
	}
	if (!t->tries_candidate && t->running &&
	    layers_are_same(best->layers, t->running->layers)) {
		/* A burst that is offered again may end at another time. */
		json_decref(t->running->layers);
		t->running->layers = json_incref(best->layers);
		remember(t);
		rest(t);
		return;
	}
	/* On disk first, in case the change is what ends this process. */
	holdings_try(&t->holdings, best->layers);
	remember(t);
	uv_timer_stop(&t->proof);
	t->trying = g_steal_pointer(&best);
	agent_change(t->agent, t->trying->catalog, on_changed, t);
}

void tuner_reload(struct tuner *t, const struct settings *local)
{
	t->candidate = local;
	holdings_reconsider(&t->holdings);
	if (!t->trying)
		settle(t);
}

void tuner_redirect(struct tuner *t, const struct destination *to)
{
	poller_redirect(t->poller, to);
}

void tuner_start(struct tuner *t, uv_loop_t *loop, const struct destination *to)
{
	uv_timer_init(loop, &t->expiry);
	uv_timer_init(loop, &t->proof);
	uv_timer_init(loop, &t->ending);
	t->expiry.data = t->proof.data = t->ending.data = t;
	t->poller = poller_start(&(struct poller_opts){ PUSH_POLL_SECONDS, on_offer, t }, loop, to);
	agent_start(t->agent, loop);
	announce(t, false);
	rest(t);
}

int tuner_sum_up(const struct tuner *t, struct error *err)
{
	return t->has_failed ? error_set(err, -EIO, "cannot go on profiling: %s", t->failure.text)
			     : 0;
}

void tuner_free(struct tuner *t)
{
	if (!t)
		return;
	agent_free(t->agent);
	if (t->holdings.suspect) {
		holdings_pardon(&t->holdings);
		remember(t);
	}
	tuning_free(t->running);
	poller_free(t->poller);
	holdings_clear(&t->holdings);
	g_free(t->path);
	g_free(t->tag);
	g_free(t->start_id);
	g_free(t);
}

int tuner_print(const struct settings *local, GString *out, struct error *err)
{
	AUTO_HOLDINGS struct holdings h = { 0 };
	g_autoptr(Tuning) tuning = NULL;
	g_autofree char *path = path_in(local);

	holdings_init(&h);

	int rc = recall(&h, path, err);

	if ((rc < 0 && rc != -ENOENT) || (rc = tuning_choose(local, &h, now(), &tuning, err)) < 0)
		return rc;
	if (!path && !local->refuses_pushes)
		g_string_append(
			out,
			"# Without a state-dir, what a running agent was pushed is not known.\n");
	settings_print(&tuning->settings, (unsigned int)sysconf(_SC_NPROCESSORS_ONLN), out);
	return 0;
}
