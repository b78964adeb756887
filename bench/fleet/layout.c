#include "bench/fleet/layout.h"

#include <glib.h>
#include <stdlib.h>

#include "bench/fleet/dice.h"

#define DAEMON_SHARE 0.02
#define IMAGES 4
#define KERNELS 5
#define ROLLOUT_NS (5 * MINUTE)
#define ONE_OF(dice, choices) ((choices)[roll_below(dice, G_N_ELEMENTS(choices))])

static int64_t roll_time(uint64_t *dice, int64_t low_ns, int64_t high_ns)
{
	return low_ns + (int64_t)(roll(dice) % (uint64_t)(high_ns - low_ns));
}

static struct service new_service(uint64_t *dice, uint32_t rank)
{
	struct service s = { "daemon", roll(dice), 0, 1, 7 * DAY, 7 * DAY, 7 * DAY };

	if (rank == 0)
		return s;
	g_snprintf(s.name, sizeof(s.name), "service-%02u", rank);
	s.image = roll_below(dice, IMAGES);
	s.workers = 1 + roll_below(dice, MAX_WORKERS);
	s.deploy_ns = roll_time(dice, 30 * MINUTE, 4 * HOUR);
	/* Some run short jobs, and some have pools that number each new thread. */
	s.container_ns = rank % 10 == 7 ? roll_time(dice, MINUTE, 3 * MINUTE)
					: roll_time(dice, 20 * MINUTE, 6 * HOUR);
	s.thread_ns = rank % 3 == 1 ? MINUTE : 7 * DAY;
	return s;
}

static void describe_host(struct host *h, uint64_t *dice, uint32_t number)
{
	static const uint32_t cpus[] = { 2, 4, 4, 4, 4, 8, 8, 8, 8, 8, 16, 16, 16, 32, 32, 64 };
	static const char *const zones[] = { "east-a", "east-b", "east-c", "west-a", "west-b" };
	static const char *const models[] = { "AMD EPYC 7R13 Processor", "AMD EPYC 9R14",
					      "Intel(R) Xeon(R) Platinum 8375C CPU @ 2.90GHz",
					      "Intel(R) Xeon(R) Platinum 8488C" };

	g_snprintf(h->name, sizeof(h->name), "host-%04u", number);
	h->seed = roll(dice);
	h->cpus = ONE_OF(dice, cpus);
	h->zone = ONE_OF(dice, zones);
	h->cpu_model = ONE_OF(dice, models);
	h->kernel = roll_below(dice, KERNELS);
	h->rate = h->cpus * roll_between(dice, 0.2, 1.8);
}

/* A service that h lacks, the likelier the more samples it is still owed. */
static uint32_t choose_service(const struct host *h, const double *owed, uint64_t *dice)
{
	double weights[SERVICES], sum = 0;
	uint32_t chosen = 0;

	for (uint32_t i = 0; i < SERVICES; i++)
		weights[i] = MAX(owed[i], 1e-6);
	for (uint32_t i = 0; i < h->n_tenants; i++)
		weights[h->tenants[i].service] = 0;
	for (uint32_t i = 0; i < SERVICES; i++) {
		sum += weights[i];
		if (roll_between(dice, 0, sum) < weights[i])
			chosen = i;
	}
	return chosen;
}

static int by_image(const void *a, const void *b, void *services)
{
	const struct service *s = services;

	return (int)s[((const struct tenant *)a)->service].image -
	       (int)s[((const struct tenant *)b)->service].image;
}

static void fill_host(struct layout *l, struct host *h, double *owed, uint64_t *dice)
{
	uint32_t n = 3 + roll_below(dice, MAX_TENANTS - 3);
	double left = 1 - DAEMON_SHARE;

	h->tenants[h->n_tenants++] = (struct tenant){ 0, roll(dice), DAEMON_SHARE };
	while (n--) {
		double share = n ? left * roll_between(dice, 0.2, 0.6) : left;
		struct tenant t = { choose_service(h, owed, dice), 0, share };

		t.seed = roll(dice);
		h->tenants[h->n_tenants++] = t;
		owed[t.service] -= share * h->rate;
		left -= share;
	}
	qsort_r(h->tenants, h->n_tenants, sizeof(*h->tenants), by_image, l->services);
}

/* Zipf's law, flattened so that the largest service has a tenth of the samples. */
static double size_of(uint32_t rank)
{
	return rank ? 1 / (rank + 2.4) : 0;
}

struct layout *layout_new(uint64_t seed, uint32_t hosts, double rate)
{
	struct layout *l = g_malloc0(sizeof(*l) + hosts * sizeof(*l->hosts));
	double owed[SERVICES], sizes = 0, rates = 0;
	uint64_t dice = seed;

	l->n_hosts = hosts;
	for (uint32_t i = 0; i < SERVICES; i++) {
		l->services[i] = new_service(&dice, i);
		sizes += size_of(i);
	}
	for (uint32_t i = 0; i < SERVICES; i++)
		owed[i] = size_of(i) / sizes * (1 - DAEMON_SHARE) * rate * hosts;
	for (uint32_t i = 0; i < hosts; i++) {
		describe_host(&l->hosts[i], &dice, i);
		rates += l->hosts[i].rate;
	}
	for (uint32_t i = 0; i < hosts; i++) {
		l->hosts[i].rate *= rate * hosts / rates;
		fill_host(l, &l->hosts[i], owed, &dice);
	}
	return l;
}

/* Numbers spans of time, whose edges depend on the seed. */
static uint64_t span_at(int64_t unix_ns, int64_t span_ns, uint64_t seed)
{
	return ((uint64_t)unix_ns + seed % (uint64_t)span_ns) / (uint64_t)span_ns;
}

struct instance layout_instance(const struct layout *l, const struct tenant *t, int64_t unix_ns)
{
	const struct service *s = &l->services[t->service];
	uint64_t version =
		span_at(unix_ns + (int64_t)(t->seed % ROLLOUT_NS), s->deploy_ns, s->seed);
	uint64_t container = mix(mix(t->seed, version), span_at(unix_ns, s->container_ns, t->seed));
	uint64_t pool = s->thread_ns < DAY ? span_at(unix_ns, s->thread_ns, container) : 0;

	return (struct instance){ version, mix(s->seed, version), container,
				  pool ? (uint32_t)((pool + container % 9973) % 9973) * s->workers
				       : 0 };
}
