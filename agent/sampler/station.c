#include "agent/sampler/station.h"

#include <math.h>

#include "agent/pmu/perf.h"
#include "base/clock.h"
#include "bpf/sampler.skel.h"

/* Re-arming restarts the period, so at low rates it must wait, or nothing would ever fire. */
#define CLOSES_BETWEEN_ARMS 8
#define CLOSES_AFTER_A_MISS 2
#define IDLE_PERIODS 1.5

_Static_assert(GROUP_MAX_EVENTS <= WINDOW_MAX_COUNTERS, "a window holds a whole group");

int station_open(const struct programs *p, const struct kind *kind, int cpu, struct station **out,
		 struct error *err)
{
	g_autoptr(Station) s = g_new(struct station, 1);
	const GPtrArray *groups = kind->schedule->groups;
	struct counters_opts counting = { groups,
					  cpu,
					  kind->by_cycles,
					  p->plain_reads,
					  kind->ways,
					  bpf_program__fd(p->bpf->progs.sample_event),
					  kind->sheds_faults ? kind_faults(kind) : NULL };
	const struct bpf_program *closer = p->engine == ENGINE_MODULE
						   ? p->bpf->progs.sample_alternate
						   : p->bpf->progs.sample_close;

	/* CPUs take their turns out of step, so that a batch is likely to have every group. */
	*s = (struct station){ p,
			       kind,
			       cpu,
			       &p->cpus[cpu],
			       TRIGGER_CLOSED,
			       .turn = (guint)g_random_int_range(0, (int)groups->len),
			       .connected = -1 };

	int rc = trigger_open(&s->trigger, p->engine, cpu,
			      bpf_program__fd(p->bpf->progs.sample_open), bpf_program__fd(closer),
			      err);
	if (rc == 0)
		rc = counters_open(&counting, &s->counters, err);
	if (rc != 0)
		return rc;
	s->state->own_faults = kind->sheds_faults;
	s->taps = taps_new(kind, s->counters, s->state);
	*out = g_steal_pointer(&s);
	return 0;
}

static void set_mode(struct station *s, enum cpu_mode mode)
{
	/* A window that is open across a change is then known by its number. */
	if (mode == MODE_ARMING)
		s->state->arms++;
	__atomic_store_n(&s->state->mode, mode, __ATOMIC_SEQ_CST);
}

static void connect_group(struct station *s, guint group)
{
	const struct kind *k = s->kind;
	guint n = kind_group(k, group)->len;
	double probe = probe_length(&k->probes[group].mean, k->by_cycles);

	taps_leave(s->taps, group);
	counters_start(s->counters, group);
	for (guint i = 0; s->connected != (int)group && i < n; i++) {
		int fd = k->by_cycles && i == 0 ? s->trigger.close_fd
						: counters_fd(s->counters, group, i);

		/* Better a failed read, which rejects the window, than another group's counter. */
		if (programs_connect(s->programs, s->cpu, i, fd) < 0)
			programs_connect(s->programs, s->cpu, i, -1);
	}
	s->connected = (int)group;
	s->state->group = k->first_group + group;
	s->state->n_counters = n;
	s->state->entry = (uint64_t)(probe / 2);
	s->state->min_length = (uint64_t)window_min_length(k->window, probe);
	s->state->max_length = (uint64_t)window_max_length(k->window, probe);
	taps_enter(s->taps, group);
}

/* See spares_window() in bpf/event.bpf.h. */
static void tell_duty(struct station *s, struct cadence c)
{
	const struct kind *k = s->kind;
	double probe = probe_length(&k->probes[s->turn].mean, k->by_cycles);
	double ours = k->by_cycles ? probe : kind_probe(k)->pair_ns;

	if (!s->started)
		s->state->usual_length = (uint64_t)c.window;

	double inside = fmax((double)s->state->usual_length - probe, 0);
	double outside = fmax((double)c.period - ours - inside, (double)c.period / 10);

	s->state->window_odds = (uint32_t)lround(ldexp(inside / outside, ODDS_BITS));
	s->state->longest_window_ns =
		(uint32_t)((double)window_max_length(k->window, probe) * c.ns_per_unit);
}

static void mend_taps(struct station *s, double rate)
{
	if (s->started)
		taps_mend(s->taps, rate * s->kind->events_per_window);
}

static void update_speed(struct station *s)
{
	struct cpu_speed now = s->state->speed, *seen = &s->seen_speed;
	struct cpu_speed recent = { now.steady_ns - seen->steady_ns,
				    now.steady_cycles - seen->steady_cycles,
				    now.windows - seen->windows, now.window_ns - seen->window_ns,
				    now.window_cycles - seen->window_cycles };

	*seen = now;
	s->ns_per_unit =
		probe_speed(kind_probe(s->kind), s->started ? &recent : &(struct cpu_speed){ 0 },
			    (double)s->state->period);
	s->state->ps_per_cycle =
		s->kind->by_cycles ? (uint32_t)lround(PS_PER_NS * s->ns_per_unit) : 0;
}

static enum arming arm(struct station *s, guint group, struct cadence c, enum cpu_mode mode)
{
	/* The module's program takes new lengths as they come, but a long period may be running. */
	bool restart =
		s->trigger.engine != ENGINE_MODULE || mode == MODE_CALIBRATING || !s->started;
	struct perf_reading now = { 0 };

	set_mode(s, MODE_ARMING);
	connect_group(s, group);
	s->state->period = (uint64_t)c.period;
	s->state->window = (uint64_t)c.window;

	enum arming result = restart ? trigger_arm(&s->trigger, c) : ARMED;
	if (!s->started) {
		if (s->kind->by_cycles)
			perf_read(s->trigger.close_fd, &now);
		s->state->last_close = now.value;
		s->state->owed = 0;
	}
	s->started |= mode == MODE_SAMPLING;
	s->state->misses = 0;
	set_mode(s, result == ARMING_FAILED ? MODE_OFF : mode);
	return result;
}

static enum arming arm_for_samples(struct station *s, double rate)
{
	bool is_module = s->trigger.engine == ENGINE_MODULE;
	/* The module's program draws each period itself. */
	double period_ns =
		is_module ? SECOND / rate
			  : (double)jitter_next_period(&s->jitter, rate, g_random_double());

	if (!s->started)
		update_speed(s);

	/* A CPU that has slowed down must still fit its window. */
	double least = (double)s->kind->window / (is_module ? MODULE_MAX_DUTY : 0.9);
	struct cadence c = { llround(fmax(period_ns / s->ns_per_unit, least)), s->kind->window,
			     s->ns_per_unit };

	tell_duty(s, c);

	enum arming result = arm(s, s->turn, c, MODE_SAMPLING);
	mend_taps(s, rate);
	return result;
}

bool station_arm(struct station *s, double rate)
{
	enum arming result = arm_for_samples(s, rate);

	/* After a miss, samples still count, and their windows are judged by length as always. */
	s->due_closes = s->state->usage.closes +
			(result == ARMED ? CLOSES_BETWEEN_ARMS : CLOSES_AFTER_A_MISS);
	return result != ARMING_FAILED;
}

bool station_start(struct station *s, double rate)
{
	return s->started || station_arm(s, rate);
}

/*
 * Restarting a pair leaves a whole period without a sample. On a CPU that has gone idle, that would
 * always be the start of its next burst of work.
 */
static bool has_gone_idle(const struct station *s)
{
	int64_t since_close_ns = monotonic_ns() - (int64_t)s->state->stretch_start_ns;

	return s->trigger.engine == ENGINE_PAIR &&
	       (double)since_close_ns > IDLE_PERIODS * (double)s->state->period * s->ns_per_unit;
}

bool station_maintain(struct station *s, double rate)
{
	uint64_t closes = s->state->usage.closes;
	bool quiet = closes == s->seen_closes;

	s->seen_closes = closes;
	if (s->started)
		taps_tune(s->taps, rate * s->kind->events_per_window);
	if (quiet)
		return perf_is_running(s->trigger.close_fd);
	if (closes < s->due_closes)
		return true;
	s->turn = (s->turn + 1) % s->kind->schedule->groups->len;
	update_speed(s);
	if (!has_gone_idle(s))
		return station_arm(s, rate);
	station_count(s, s->turn);
	mend_taps(s, rate);
	s->due_closes = closes + CLOSES_BETWEEN_ARMS;
	return true;
}

bool station_repair(struct station *s, double rate)
{
	mend_taps(s, rate);
	return !s->started || s->state->broken != s->state->arms ||
	       arm_for_samples(s, rate) != ARMING_FAILED;
}

void station_count(struct station *s, guint group)
{
	enum cpu_mode mode = s->state->mode;

	if (s->connected == (int)group)
		return;
	set_mode(s, MODE_ARMING);
	connect_group(s, group);
	set_mode(s, mode);
}

bool station_resume(struct station *s, double rate)
{
	if (s->kind->by_cycles)
		return arm_for_samples(s, rate) != ARMING_FAILED;
	station_count(s, s->turn);
	mend_taps(s, rate);
	return true;
}

void station_rest(struct station *s)
{
	set_mode(s, MODE_OFF);
	if (s->kind->by_cycles)
		trigger_silence(&s->trigger);
}

bool station_lend(struct station *s, guint group, struct cadence c)
{
	return arm(s, group, c, MODE_CALIBRATING) == ARMED;
}

double station_unfinished(const struct station *s)
{
	struct perf_reading now;

	if (!s->kind->by_cycles || !s->started || !perf_read(s->trigger.close_fd, &now) ||
	    now.value < s->state->last_close)
		return 0;
	return (double)(now.value - s->state->last_close) / (double)s->state->period;
}

void station_free(struct station *s)
{
	if (!s)
		return;
	set_mode(s, MODE_OFF);
	trigger_close(&s->trigger);
	taps_free(s->taps);
	counters_free(s->counters);
	for (uint32_t i = 0; s->connected >= 0 && i < WINDOW_MAX_COUNTERS; i++)
		programs_connect(s->programs, s->cpu, i, -1);
	g_free(s);
}
