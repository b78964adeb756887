#include "agent/overhead/steward.h"

#include <malloc.h>

#include "agent/overhead/gauges.h"
#include "agent/overhead/room.h"
#include "base/clock.h"
#include "base/log.h"

/* The agent's own work for a sample of time, and for one of an event. */
#define EXPECTED_SAMPLE_NS (15 * US)
#define SAMPLES_TO_JUDGE_BY 1000
#define MAX_STEPS 64
#define WORTH_FORGETTING_BYTES (1 << 20)

struct steward {
	const struct settings *settings;
	struct sampler *sampler;
	struct totals *totals;
	const struct namers *namers;
	struct meter *meter;
	struct governor governor;
	struct room room;
	struct batch *notes; /* holds the steps for the next batch */
	uint64_t bpf_bytes;
	bool alarmed; /* of the open batch */
	bool warned_of_budget, warned_of_memory;
	int64_t relieved_ns;
};

static double budget_cores(const struct steward *s)
{
	return budget_in_cores(s->settings->budget, sampler_info(s->sampler)->cpus->len);
}

static void add_step(struct batch *b, struct batch_step step)
{
	step.reason = batch_text(b, step.reason);
	if (b->steps->len < MAX_STEPS)
		g_array_append_val(b->steps, step);
}

static void step_rate(struct steward *s, double before, const char *reason)
{
	double after = s->governor.rate;

	if (after == before)
		return;
	log_info("%s; the budget now allows %g windows a second", reason, after);
	add_step(s->notes, (struct batch_step){ 0, after < before ? "lower" : "raise", "rate",
						before, after, reason });
}

struct steward *steward_new(const struct settings *settings, struct sampler *sampler,
			    struct totals *totals, const struct namers *namers)
{
	const struct sampler_info *info = sampler_info(sampler);
	const struct kind *kind = info->kinds->pdata[0];
	struct steward *s = g_new(struct steward, 1);
	double window_ns =
		kind_probe(kind)->pair_ns + EXPECTED_SAMPLE_NS * (1 + kind->events_per_window);

	*s = (struct steward){ settings,
			       sampler,
			       totals,
			       namers,
			       meter_new(sampler, totals),
			       .notes = batch_new(),
			       .bpf_bytes = sampler_map_bytes(sampler, gauge_bpf_map_bytes) };
	if (totals) {
		totals_switch(totals, true);
		s->bpf_bytes += totals_map_bytes(totals);
	}
	s->governor =
		governor_new(budget_cores(s), settings->rate, window_ns * info->cpus->len / SECOND);
	malloc_trim(0);
	s->room =
		room_new(settings_memory_limit(settings, info->cpus->len), gauge_resident_bytes());
	walker_limit(namers->walker, s->room.cache_bytes);
	if (settings->pause)
		return s;
	step_rate(s, settings->rate, "the rate would cost too much on this host");
	sampler_set_rate(sampler, s->governor.rate);
	return s;
}

struct meter *steward_meter(const struct steward *s)
{
	return s->meter;
}

bool steward_sheds(const struct steward *s, enum feature feature)
{
	return s->governor.shed[feature];
}

size_t steward_batch_bytes(const struct steward *s)
{
	return s->room.batch_bytes;
}

void steward_open(struct steward *s, struct batch *b)
{
	b->budget_cores = s->governor.budget;
	for (enum feature f = 0; f < FEATURES; f++)
		if (s->governor.shed[f])
			g_ptr_array_add(b->shed, (void *)feature_names[f]);
	ARRAY_EACH(const struct batch_step, step, s->notes->steps)
		add_step(b, *step);
	batch_free(s->notes);
	s->notes = batch_new();
}

/* They are read again when they are next sampled, but those that have gone lose their names. */
static void forget_processes(struct steward *s, struct batch *b, struct batch_step step)
{
	step.subject = "processes";
	step.before = step.after = 0;
	if (mappings_bytes() > WORTH_FORGETTING_BYTES)
		step.before = processes_forget(s->namers->processes, monotonic_ns());
	if (step.before > 0)
		add_step(b, step);
	malloc_trim(0);
	if (gauge_resident_bytes() > s->room.limit_bytes && !s->warned_of_memory) {
		log_warn("this host needs more memory than the limit; raise --memory-limit");
		s->warned_of_memory = true;
	}
}

/* Returns whether memory is tight. */
static bool keep_to_limit(struct steward *s, struct batch *b, int64_t age_ns)
{
	uint64_t before = s->room.cache_bytes, resident = gauge_resident_bytes();

	/* Much of it may be free already. */
	if (room_is_tight(&s->room, resident) && malloc_trim(0))
		resident = gauge_resident_bytes();

	bool tight = room_is_tight(&s->room, resident);
	bool could_give = room_adapt(&s->room, resident, walker_bytes(s->namers->walker));
	g_autofree char *size = g_format_size_full(resident, G_FORMAT_SIZE_IEC_UNITS);
	g_autofree char *reason = g_strconcat(size, " were resident", NULL);
	struct batch_step step = { (uint64_t)(age_ns / US), tight ? "lower" : "raise",   "caches",
				   (double)before,          (double)s->room.cache_bytes, reason };

	if (step.after != step.before) {
		walker_limit(s->namers->walker, s->room.cache_bytes);
		add_step(b, step);
	}
	if (!could_give && monotonic_ns() > s->relieved_ns + SECOND) {
		s->relieved_ns = monotonic_ns();
		forget_processes(s, b, step);
	}
	return tight;
}

bool steward_check(struct steward *s, struct batch *b, int64_t age_ns)
{
	if (s->governor.budget > 0 && !s->settings->pause) {
		struct costs so_far = meter_peek(s->meter, age_ns, s->governor.shed);

		s->alarmed = governor_is_alarmed(&s->governor, &so_far,
						 (double)s->settings->interval_ns / SECOND);
	}
	return (s->room.limit_bytes && keep_to_limit(s, b, age_ns) && age_ns > SECOND) ||
	       s->alarmed;
}

static void step_feature(struct steward *s, enum feature f, const struct costs *c)
{
	bool shed = s->governor.shed[f];
	double percent = 100 * c->features[f] / c->seconds / sampler_info(s->sampler)->cpus->len;
	g_autofree char *reason = shed ? g_strdup_printf("it took %.2f%% of the host", percent)
				       : g_strdup("it may fit the budget again");

	log_info("%s %s: %s", shed ? "shedding" : "restoring", feature_names[f], reason);
	add_step(s->notes, (struct batch_step){ 0, shed ? "shed" : "restore", feature_names[f],
						.reason = reason });
	if (f == FEATURE_COUNTING)
		sampler_shed_faults(s->sampler, shed);
	if (f == FEATURE_TOTALS && s->totals)
		totals_switch(s->totals, !shed);
}

static void keep_to_budget(struct steward *s, const struct costs *c)
{
	struct governor before = s->governor;
	double cores = costs_total(c) / c->seconds;
	g_autofree char *reason =
		g_strdup_printf("profiling took %.2f%% of the host",
				100 * cores / sampler_info(s->sampler)->cpus->len);

	s->governor.budget = budget_cores(s);
	governor_judge(&s->governor, c);
	for (enum feature f = 0; f < FEATURES; f++)
		if (s->governor.shed[f] != before.shed[f])
			step_feature(s, f, c);
	step_rate(s, before.rate, reason);
	if (s->governor.rate != before.rate)
		sampler_set_rate(s->sampler, s->governor.rate);
	if (before.rate == SETTINGS_MIN_RATE && before.budget > 0 && cores > before.budget &&
	    !s->warned_of_budget) {
		log_warn("%s at the lowest rate; raise --budget, or use a longer --interval",
			 reason);
		s->warned_of_budget = true;
	}
}

void steward_close(struct steward *s, struct batch *b)
{
	struct costs costs = meter_charge(s->meter, b, s->governor.shed);

	b->memory = (struct batch_memory){ gauge_resident_bytes(), gauge_peak_bytes(), s->bpf_bytes,
					   s->room.limit_bytes };
	if (s->settings->pause)
		return;
	/* The last batch can be too short to judge by. */
	if (s->alarmed || b->duration_ns > MIN(s->settings->interval_ns / 2, SECOND) ||
	    b->samples->len > SAMPLES_TO_JUDGE_BY)
		keep_to_budget(s, &costs);
	s->alarmed = false;
}

void steward_free(struct steward *s)
{
	if (!s)
		return;
	meter_free(s->meter);
	batch_free(s->notes);
	g_free(s);
}
