#include "agent/sampler/taps.h"

#include <sys/ioctl.h>

#include "agent/pmu/perf.h"
#include "agent/sampler/pace.h"
#include "base/clock.h"
#include "base/log.h"

/* First guesses, in events a second. Too low a one costs a moment; too high, a turn's samples. */
#define GUESS_OF_WORK 1e9
#define GUESS_OF_MISSES 1e6
/* For this long, a period is corrected as soon as there are this many overflows to judge it by. */
#define YOUTH_NS (2 * SECOND)
#define YOUTH_OVERFLOWS 64
#define NO_FUSE (1 << 30)
/* A verdict holds for every CPU and for good, so a few unlucky overflows must not bring it. */
#define FAITHLESS_OVERFLOWS 64

/* The agent's side of a tap. */
struct valve {
	int fd;
	const struct event *event;
	struct way *way;
	struct pace pace;
	struct tap tap;    /* as last seen; while it is live, the programs have the real one */
	uint64_t count;    /* when the period was set */
	int64_t ran_to_ns; /* on its pace's clock */
	int64_t age_ns;    /* likewise */
	double doubted;    /* the overflows due under its last periods, if all looked faithless */
};

struct taps {
	const struct kind *kind;
	const struct counters *counters;
	volatile struct cpu_state *state;
	GHashTable *valves; /* by descriptor */
	struct valve *live[GROUP_MAX_EVENTS];
};

struct taps *taps_new(const struct kind *kind, const struct counters *counters,
		      volatile struct cpu_state *state)
{
	struct taps *t = g_new(struct taps, 1);

	*t = (struct taps){ kind, counters, state,
			    g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	return t;
}

static struct valve *new_valve(int fd, const struct event *event, struct way *way)
{
	struct valve *v = g_new(struct valve, 1);

	*v = (struct valve){ fd,
			     event,
			     way,
			     { event->type != PERF_TYPE_SOFTWARE },
			     .tap = { .trouble = TAP_UNARMED, .random = g_random_int() } };
	ioctl(fd, PERF_EVENT_IOC_ID, &v->tap.id);
	v->tap.gap = tap_draw(&v->tap);
	v->tap.rest = TAP_CERTAIN - v->tap.gap;
	return v;
}

/* NULL for a counter that has never sampled, and for the trigger. */
static struct valve *find_valve(struct taps *t, guint group, guint i)
{
	const GPtrArray *events = kind_group(t->kind, group);
	int fd = i < events->len ? counters_fd(t->counters, group, i) : -1;

	if (fd < 0)
		return NULL;

	struct way *way = way_of(t->kind->ways, events->pdata[i]);
	struct valve *v = g_hash_table_lookup(t->valves, GINT_TO_POINTER(fd));

	if (!v && !way->reason)
		g_hash_table_insert(t->valves, GINT_TO_POINTER(fd),
				    v = new_valve(fd, events->pdata[i], way));
	return v;
}

/* A hardware counter's rate goes with busy time. By the wall, each wake-up would be a storm. */
static int64_t clock_of(const struct taps *t, const struct valve *v)
{
	return v->pace.interrupts ? (int64_t)t->state->busy_ns : monotonic_ns();
}

static void catch_up(struct taps *t, guint i)
{
	struct valve *v = t->live[i];
	int64_t now_ns = clock_of(t, v);

	v->tap = t->state->taps[i];
	v->pace.seconds += (double)(now_ns - v->ran_to_ns) / SECOND;
	v->pace.silence = (double)(monotonic_ns() - (int64_t)v->tap.last_us * US) / SECOND;
	v->age_ns += now_ns - v->ran_to_ns;
	v->ran_to_ns = now_ns;
}

/* The programs know a tap by its ID, so that comes last. */
static void publish(struct taps *t, guint i)
{
	struct tap hidden = t->live[i]->tap;

	hidden.id = 0;
	t->state->taps[i] = hidden;
	__atomic_store_n(&t->state->taps[i].id, t->live[i]->tap.id, __ATOMIC_RELEASE);
}

static void withdraw(struct taps *t, guint i)
{
	catch_up(t, i);
	t->state->taps[i] = (struct tap){ 0 };
	t->live[i] = NULL;
}

void taps_leave(struct taps *t, guint next_group)
{
	for (guint i = 0; i < GROUP_MAX_EVENTS; i++)
		if (t->live[i] && t->live[i] != find_valve(t, next_group, i))
			withdraw(t, i);
}

void taps_enter(struct taps *t, guint group)
{
	uint32_t witness = WINDOW_MAX_COUNTERS;

	for (guint i = 0; i < GROUP_MAX_EVENTS; i++) {
		struct valve *v = find_valve(t, group, i);

		if (!v || !v->tap.id)
			continue;
		/* Of a pinned group, only the leader's read fails when it has lost the PMU. */
		witness = v->pace.interrupts ? MIN(witness, i) : witness;
		if (v == t->live[i])
			continue;
		t->live[i] = v;
		v->ran_to_ns = clock_of(t, v);
		publish(t, i);
	}
	t->state->witness = witness;
}

/* It goes on counting for the windows. */
static void retire(struct valve *v)
{
	uint64_t never = COUNTER_NEVER;

	ioctl(v->fd, PERF_EVENT_IOC_PERIOD, &never);
	ioctl(v->fd, PERF_EVENT_IOC_REFRESH, NO_FUSE);
	v->tap = (struct tap){ 0 };
}

/* The kernel then stops the counter by itself, so a storm ends even if the agent is stuck. */
static void renew_fuse(struct taps *t, guint i)
{
	struct valve *v = t->live[i];
	uint64_t fuse = MAX(TAP_FUSE_MARGIN + pace_fuse(&v->pace), v->tap.fuse);

	t->state->taps[i].fuse = fuse;
	/* This adds to what is left, and enables the counter. */
	ioctl(v->fd, PERF_EVENT_IOC_REFRESH, (int)(fuse - v->tap.fuse));
	v->tap.fuse = fuse;
}

static double guess(const struct event *e)
{
	if (e->type == PERF_TYPE_SOFTWARE)
		return 0;
	return e->type == PERF_TYPE_HARDWARE && (uint32_t)e->config[0] <= PERF_COUNT_HW_INSTRUCTIONS
		       ? GUESS_OF_WORK
		       : GUESS_OF_MISSES;
}

static void judge_interrupts(struct valve *v, double events)
{
	v->doubted = pace_is_faithless(&v->tap, events)
			     ? v->doubted + events / (double)v->tap.period
			     : 0;
	if (v->way->reason || v->doubted < FAITHLESS_OVERFLOWS)
		return;
	v->way->reason = WAY_FAITHLESS;
	log_warn("no more event samples of %s: " WAY_FAITHLESS, v->event->name);
}

static void choose_period(struct valve *v, uint64_t count)
{
	double events = (double)(count - v->count);

	if (v->tap.trouble & TAP_UNARMED) {
		pace_guess(&v->pace, guess(v->event));
	} else if (v->tap.trouble) {
		pace_brace(&v->pace, &v->tap);
	} else {
		judge_interrupts(v, events);
		pace_follow(&v->pace, events);
	}
	pace_apply(&v->pace, &v->tap, g_random_double());
	v->tap.count = v->count = count;
}

/* A running event of the kernel's own would finish its old period first, so each is stopped. */
static void retune(struct taps *t, guint i)
{
	struct valve *v = t->live[i];
	struct perf_reading now = { v->count };

	t->state->retunes++;
	ioctl(v->fd, PERF_EVENT_IOC_DISABLE, 0);
	catch_up(t, i);
	perf_read(v->fd, &now);
	choose_period(v, now.value);
	if (v->way->reason) {
		withdraw(t, i);
		retire(v);
	} else {
		ioctl(v->fd, PERF_EVENT_IOC_PERIOD, &v->tap.period);
		publish(t, i);
		if (v->pace.interrupts)
			renew_fuse(t, i);
		else
			ioctl(v->fd, PERF_EVENT_IOC_ENABLE, 0);
	}
	t->state->retunes++;
}

/* A pace is patient, and would leave the whole of a short recording to the first guess. */
static bool is_due(const struct valve *v)
{
	double evidence = MAX((double)v->tap.overflows, v->pace.rate * v->pace.seconds);

	return (v->pace.interrupts && v->age_ns < YOUTH_NS && evidence >= YOUTH_OVERFLOWS) ||
	       pace_is_due(&v->pace, &v->tap);
}

static void serve(struct taps *t, double event_rate, bool tune)
{
	guint n = 0;

	for (guint i = 0; i < GROUP_MAX_EVENTS; i++)
		n += t->live[i] != NULL;
	for (guint i = 0; i < GROUP_MAX_EVENTS; i++) {
		struct valve *v = t->live[i];
		volatile struct tap *real = &t->state->taps[i];

		if (!v)
			continue;
		catch_up(t, i);
		v->pace.rate = event_rate / n;
		pace_limit(&v->pace, &v->tap);
		real->memory_us = v->tap.memory_us;
		real->knee = v->tap.knee;
		real->storm = v->tap.storm;
		if (v->tap.trouble || v->way->reason || (tune && is_due(v)))
			retune(t, i);
		else if (v->pace.interrupts &&
			 v->tap.fuse < TAP_FUSE_MARGIN + pace_fuse(&v->pace) * 3 / 4)
			renew_fuse(t, i);
	}
}

void taps_mend(struct taps *t, double event_rate)
{
	serve(t, event_rate, false);
}

void taps_tune(struct taps *t, double event_rate)
{
	serve(t, event_rate, true);
}

double taps_weight(const struct taps *t, const struct event *event)
{
	uint64_t now_us = (uint64_t)(monotonic_ns() / US), most = 0;
	GHashTableIter valves;
	void *value;

	g_hash_table_iter_init(&valves, t->valves);
	while (g_hash_table_iter_next(&valves, NULL, &value)) {
		const struct tap *tap = &((const struct valve *)value)->tap;

		if (((const struct valve *)value)->event == event && tap->period)
			most = MAX(most, tap->period * tap_stride(tap, tap_fade(tap, tap->level,
										now_us)));
	}
	return (double)most / (1 << TAP_WEIGHT_BITS);
}

void taps_free(struct taps *t)
{
	if (!t)
		return;
	for (guint i = 0; i < GROUP_MAX_EVENTS; i++)
		t->state->taps[i] = (struct tap){ 0 };
	g_hash_table_unref(t->valves);
	g_free(t);
}
