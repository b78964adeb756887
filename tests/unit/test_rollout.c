/* Rollouts over a simulated fleet, on a simulated clock. */
#include <stdio.h>

#include "base/fields.h"
#include "collector/rollout/helm.h"
#include "tests/unit/fixtures.h"

#define INTERVAL 10
#define LIMIT 0.5
#define FIXED_PERCENT 0.03
#define USUAL_PERCENT 0.15
#define MIB (1 << 20)
#define ROLLOUTS 1000

struct host {
	char name[16];
	const char *model;
	json_t *poll;
	double cpus, load, price, sway;
	int64_t version, starts;
	bool is_starting, is_dead, has_tried;
};

struct world {
	struct helm *helm;
	struct instant now;
	uint64_t generation;
	GRand *rand;
	bool is_noisy;
	struct host *hosts;
	int n, steps;
	double tide, mean_load; /* the second is weighted by price and CPUs */
	double percent;         /* of the whole fleet, under any pushed settings */
	const char *release;
	void (*ail)(struct host *h, struct vitals *v); /* for hosts that run pushed settings */
};

static double scatter(struct world *w, double sigma)
{
	return w->is_noisy ? exp(sigma * random_normal(w->rand) - sigma * sigma / 2) : 1;
}

static bool happens(struct world *w, double every_seconds)
{
	return w->is_noisy && g_rand_double(w->rand) < INTERVAL / every_seconds;
}

static void ask(struct world *w, struct host *h)
{
	struct error err;
	struct poll *poll;

	assert_int_equal(poll_read(h->poll, &poll, &err), 0);
	assert_int_equal(helm_poll(w->helm, poll, w->now, &err), 0);
}

static void listen_to(struct world *w, struct host *h)
{
	json_auto_t *offer = helm_offer(w->helm, h->name, text_at(h->poll, "tag"), w->now);
	json_t *layers = json_object_get(offer, "layers");

	if (!offer)
		return;
	h->version = integer_at(json_array_get(layers, json_array_size(layers) - 1), "version");
	h->has_tried |= h->version > 0;
	h->is_starting = true;
	json_object_set(h->poll, "tag", json_object_get(offer, "tag"));
	ask(w, h);
}

static void restart(struct host *h)
{
	json_object_set_new(h->poll, "start", json_sprintf("%d", (int)++h->starts));
	h->is_starting = true;
}

static void send_batch(struct world *w, struct host *h)
{
	h->sway = 0.9 * h->sway + 0.1 * scatter(w, 0.8);

	double load = fmin(h->load * h->sway * w->tide, 1), capacity = h->cpus * INTERVAL;
	double mean = h->version ? w->percent : USUAL_PERCENT;
	double percent = (FIXED_PERCENT + (mean - FIXED_PERCENT) * load * h->price / w->mean_load) *
			 scatter(w, 0.2) * (happens(w, 1000) ? 4 : 1);
	struct beat beat = { h->name,
			     w->release,
			     h->version,
			     !h->is_starting,
			     { 1, INTERVAL, capacity, capacity * percent / 100, capacity * load,
			       19 * capacity * load, .allowed = INTERVAL,
			       .resident_bytes = INTERVAL * 30.0 * MIB * scatter(w, 0.05) } };

	h->is_starting = false;
	if (h->version && w->ail)
		w->ail(h, &beat.vitals);
	helm_beat(w->helm, &beat, w->now);
}

static void step(struct world *w)
{
	bool has_news = w->generation != helm_generation(w->helm);

	w->generation = helm_generation(w->helm);
	for (struct host *h = w->hosts; has_news && h < w->hosts + w->n; h++)
		if (!h->is_dead)
			listen_to(w, h);
	w->now.steady_ns += INTERVAL * SECOND;
	w->now.unix_ns += INTERVAL * SECOND;
	w->tide *= scatter(w, 0.01);
	for (struct host *h = w->hosts; h < w->hosts + w->n; h++) {
		if ((h->is_dead |= happens(w, 30 * 86400)))
			continue;
		if (happens(w, 7 * 86400))
			restart(h);
		if (w->steps % 3 == 0 || h->is_starting)
			ask(w, h);
		send_batch(w, h);
	}
	w->steps++;
	helm_tick(w->helm, w->now);
}

static void run_for(struct world *w, int seconds)
{
	for (int i = 0; i < seconds / INTERVAL; i++)
		step(w);
}

/* Three CPU models at unlike prices, of which the last is rare. The seed 0 has no noise. */
static struct world world_new(int n, guint32 seed, const char *dir)
{
	static const char *const models[] = { "common", "common", "common", "common", "common",
					      "older",  "older",  "older",  "older",  "rare" };
	struct world w = { .now = { HOUR, FIXTURE_START_NS },
			   .rand = g_rand_new_with_seed(seed),
			   .is_noisy = seed,
			   .hosts = g_new0(struct host, n),
			   .n = n,
			   .tide = 1,
			   .percent = USUAL_PERCENT,
			   .release = "1.0" };
	struct error err;
	double cpus = 0;

	assert_int_equal(helm_open(dir, w.now, &w.helm, &err), 0);
	for (struct host *h = w.hosts; h < w.hosts + n; h++) {
		int i = (int)(h - w.hosts);

		*h = (struct host){ .model = models[i % 10],
				    .cpus = 8 << i % 3,
				    .sway = 1,
				    .load = fmin(0.4 * scatter(&w, 0.4), 0.9) };
		h->price = scatter(&w, 0.15) * (i % 10 < 5 ? 0.9 : i % 10 < 9 ? 1.1 : 1.2);
		g_snprintf(h->name, sizeof(h->name), "h%u-%d", seed, i);
		h->poll = json_pack("{s{ss ss ss} si}", "labels", "host", h->name, "cpu_model",
				    h->model, "zone", i % 2 ? "b" : "a", "interval_seconds",
				    INTERVAL);
		w.mean_load += h->load * h->price * h->cpus;
		cpus += h->cpus;
	}
	w.mean_load /= cpus;
	run_for(&w, 120);
	return w;
}

static void world_clear(struct world *w)
{
	for (int i = 0; i < w->n; i++)
		json_decref(w->hosts[i].poll);
	g_free(w->hosts);
	g_rand_free(w->rand);
	helm_free(w->helm);
}
#define AUTO_WORLD __attribute__((cleanup(world_clear)))

/* flags is "name=value&..". */
static int try_push(struct world *w, const char *flags, const char *text, struct error *err)
{
	g_auto(GStrv) pairs = g_strsplit(flags, "&", -1);
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	json_auto_t *answer = NULL;

	for (char **pair = pairs; *pair; pair++) {
		char *value = strchr(*pair, '=');

		*value++ = '\0';
		g_array_append_vals(params, &(struct param){ *pair, value }, 1);
	}
	return helm_push(w->helm,
			 &(struct push_request){ params, "f", text, strlen(text), { "t", "c" } },
			 w->now, &answer, err);
}

static void push(struct world *w, const char *flags, const char *text)
{
	struct error err;

	if (try_push(w, flags, text, &err) < 0)
		fail_msg("%s", err.text);
	step(w);
}

static json_t *latest(struct world *w)
{
	json_auto_t *history = helm_history(w->helm, 0, 1, w->now);

	return json_incref(json_at(history, "versions.0"));
}

/* Runs until the verdict has reached the hosts. */
static json_t *finish(struct world *w)
{
	for (int i = 0; i < 1000; i++) {
		uint64_t generation = helm_generation(w->helm);

		step(w);
		if (generation == helm_generation(w->helm))
			continue;

		json_auto_t *v = latest(w);

		if (strcmp(text_at(v, "state"), "baking") != 0) {
			step(w);
			return json_incref(v);
		}
	}
	fail_msg("it never ends");
	return NULL;
}

static int running(const struct world *w, int64_t version)
{
	int count = 0;

	for (int i = 0; i < w->n; i++)
		count += !w->hosts[i].is_dead && w->hosts[i].version == version;
	return count;
}

static void expect(struct world *w, const char *state, const char *reason)
{
	json_auto_t *v = finish(w);

	assert_contains(text_at(v, "reason"), reason);
	assert_string_equal(text_at(v, "state"), state);
}

static void twice_the_limit_stops_in_the_first_stage_and_half_of_it_goes_through(void **state)
{
	static const char *const plans[] = { "bake=3m&canary=1%,10%", "bake=3m&canary=5%",
					     "bake=3m&canary=10%", "bake=3m&canary=10%,50%" };
	int costly_passed = 0, cheap_stopped = 0;

	for (guint32 seed = 1; seed <= ROLLOUTS; seed++) {
		AUTO_WORLD struct world w = world_new(20 + (int)(seed * 37 % 181), seed, NULL);
		bool is_costly = seed % 2;

		w.percent = is_costly ? 2 * LIMIT : LIMIT / 2;
		push(&w, plans[seed / 2 % 4], "rate: 99");

		json_auto_t *v = finish(&w);
		bool is_promoted = strcmp(text_at(v, "state"), "promoted") == 0;
		bool is_wrong =
			is_costly ? is_promoted || integer_at(v, "stage") > 1 : !is_promoted;

		if (is_wrong)
			printf("seed %u: %s\n", seed, text_at(v, "reason"));
		*(is_costly ? &costly_passed : &cheap_stopped) += is_wrong;
		assert_int_equal(running(&w, !is_promoted), 0);
	}
	printf("of %d each: %d at twice the limit passed a stage, %d at half of it were stopped\n",
	       ROLLOUTS / 2, costly_passed, cheap_stopped);
	assert_int_equal(costly_passed, 0);
	assert_in_range(cheap_stopped, 0, ROLLOUTS / 2 / 100);
}

static void canaries_are_stable_cover_each_model_and_grow_by_stages(void **state)
{
	AUTO_WORLD struct world w = world_new(200, 0, NULL);
	g_autoptr(GHashTable) models = g_hash_table_new(g_str_hash, g_str_equal);
	json_auto_t *answer = NULL;
	struct error err;

	push(&w, "canary=1%&bake=1m", "rate: 29");
	for (int i = 0; i < w.n; i++)
		if (w.hosts[i].version)
			g_hash_table_add(models, (void *)w.hosts[i].model);
	assert_int_equal(g_hash_table_size(models), 3);
	assert_int_equal(
		helm_rollback(w.helm, 0, (struct author){ "t", "c" }, w.now, &answer, &err), 0);
	step(&w);
	assert_int_equal(running(&w, 0), 200);

	json_t *first = json_at(answer, "version.canaries");

	push(&w, "canary=1%,10%,50%&bake=1m", "rate: 39");

	json_auto_t *again = latest(&w);

	assert_true(json_equal(first, json_at(again, "canaries")));
	for (const int *size = (const int[]){ 3, 20, 100, 200, 0 }; *size; size++) {
		assert_int_equal(running(&w, 2), *size);
		run_for(&w, 60);
	}
}

static void be_cut(struct host *h, struct vitals *v)
{
	v->allowed /= 2;
}

static void shed(struct host *h, struct vitals *v)
{
	v->shed = v->seconds;
}

static void lose(struct host *h, struct vitals *v)
{
	v->lost = v->samples / 20;
}

static void swell(struct host *h, struct vitals *v)
{
	v->resident_bytes *= 2;
}

static void crash(struct host *h, struct vitals *v)
{
	restart(h);
}

static void die(struct host *h, struct vitals *v)
{
	h->is_dead = true;
}

static void die_if_rare(struct host *h, struct vitals *v)
{
	h->is_dead = strcmp(h->model, "rare") == 0;
}

static void cost_if_rare(struct host *h, struct vitals *v)
{
	v->overhead *= strcmp(h->model, "rare") == 0 ? 6 : 1;
}

static void refuse(struct host *h, struct vitals *v)
{
	json_object_set_new(h->poll, "refused",
			    json_pack("[{si ss}]", "version", 1, "reason", "unknown"));
}

static void idle(struct host *h, struct vitals *v)
{
	v->busy /= 1000;
}

static void be_quiet(struct host *h, struct vitals *v)
{
	v->busy /= 5;
}

static void hide_a_cost_by_being_quiet(struct host *h, struct vitals *v)
{
	v->busy /= 3;
	v->overhead *= 2.5;
}

static void each_fault_of_the_canaries_stops_a_cheap_change(void **state)
{
	static const struct {
		void (*ail)(struct host *h, struct vitals *v);
		const char *state, *reason;
	} cases[] = {
		{ NULL, "promoted", "within the limits" },
		{ be_cut, "rolled_back", "10 of 10 canaries had their rate cut" },
		{ shed, "rolled_back", "a feature shed" },
		{ lose, "rolled_back", "lost more samples" },
		{ swell, "rolled_back", "more memory" },
		{ crash, "rolled_back", "restarted, against 0 of 90" },
		{ die, "rolled_back", "fell silent" },
		{ refuse, "rolled_back", "refused it: unknown" },
		{ cost_if_rare, "rolled_back", "on 'rare'" },
		{ hide_a_cost_by_being_quiet, "rolled_back", "at the others' load" },
		{ die_if_rare, "inconclusive", "the CPU 'rare'" },
		{ idle, "inconclusive", "were idle" },
		{ be_quiet, "inconclusive", "at 20% of the usual load" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		AUTO_WORLD struct world w = world_new(100, 0, NULL);

		w.ail = cases[i].ail;
		push(&w, "canary=10%", "rate: 29");
		expect(&w, cases[i].state, cases[i].reason);
		assert_int_equal(running(&w, 1), w.ail ? 0 : 100);
	}
}

static void what_befalls_all_hosts_is_not_the_changes_fault(void **state)
{
	AUTO_WORLD struct world w = world_new(100, 0, NULL);

	push(&w, "canary=10%", "rate: 29");
	for (int i = 0; i < w.n; i++)
		restart(&w.hosts[i]);
	expect(&w, "promoted", "within the limits");
}

static void narrower_selectors_win_bursts_expire_and_a_rollback_restores(void **state)
{
	AUTO_WORLD struct world w = world_new(10, 0, NULL);
	json_auto_t *answer = NULL;
	struct error err;

	push(&w, "host=h0-0", "rate: 1");
	push(&w, "label=zone=a", "rate: 2");
	push(&w, "", "rate: 3");
	push(&w, "label=zone=a", "rate: 4");
	assert_true(running(&w, 1) == 1 && running(&w, 4) == 4 && running(&w, 3) == 5);
	push(&w, "host=h0-0&host=h0-1&for=1m", "rate: 999");
	assert_int_equal(running(&w, 5), 2);
	run_for(&w, 60);
	assert_int_equal(running(&w, 5), 0);
	assert_int_equal(
		helm_rollback(w.helm, 0, (struct author){ "t", "c" }, w.now, &answer, &err), 0);
	step(&w);
	assert_true(integer_at(answer, "restored") == 2 && running(&w, 2) == 4);
	push(&w, "label=zone=a", "{}");
	assert_int_equal(running(&w, 3), 9);
}

static void of_two_pushes_at_once_one_is_told_of_the_conflict(void **state)
{
	AUTO_WORLD struct world w = world_new(10, 0, NULL);
	struct error err;

	assert_int_equal(try_push(&w, "", "rate: 1", &err), 0);
	assert_int_equal(try_push(&w, "", "rate: 2", &err), -EBUSY);
	assert_int_equal(try_push(&w, "label=zone=a", "rate: 2", &err), 0);
	step(&w);
	push(&w, "canary=1", "rate: 3");
	assert_int_equal(try_push(&w, "label=zone=b", "rate: 4", &err), -EBUSY);
	assert_contains(err.text, "version 3");
	push(&w, "for=1m&label=zone=a", "rate: 5");
}

static void no_host_that_a_change_would_not_reach_is_a_canary(void **state)
{
	AUTO_WORLD struct world w = world_new(10, 0, NULL);
	struct error err;

	for (int i = 1; i < w.n; i++)
		json_object_set_new(w.hosts[i].poll, i % 2 ? "fixed" : "refuses_pushes",
				    i % 2 ? json_pack("[s]", "rate") : json_true());
	run_for(&w, 30);
	assert_int_equal(try_push(&w, "canary=50%&label=zone=b", "rate: 29", &err), -ENODATA);
	assert_contains(err.text, "a flag");
	push(&w, "canary=50%", "rate: 29");
	assert_true(running(&w, 1) == 1 && w.hosts[0].version == 1);
}

static void a_restart_at_any_step_ends_as_without_it(void **state)
{
	for (int steps = 0; steps < 28; steps++) {
		g_autofree char *name = g_strdup_printf("settings-%d", steps),
				*dir = scratch_path(name);
		AUTO_WORLD struct world w = world_new(20, 0, dir);
		bool is_costly = steps % 2;
		struct error err;
		int tried = 0;

		w.percent = is_costly ? 1.5 * LIMIT : LIMIT / 2;
		push(&w, "canary=3,50%&bake=1m", "rate: 29");
		run_for(&w, steps / 2 * INTERVAL);
		helm_free(w.helm);
		w.now.steady_ns = SECOND;
		w.generation = UINT64_MAX;
		assert_int_equal(helm_open(dir, w.now, &w.helm, &err), 0);
		for (int i = 0; i < w.n; i++)
			ask(&w, &w.hosts[i]);
		run_for(&w, 300);
		for (int i = 0; i < w.n; i++)
			tried += w.hosts[i].has_tried;
		assert_int_equal(running(&w, !is_costly), 20);
		assert_int_equal(tried, is_costly ? 3 : 20);
	}
}

static void a_costlier_release_is_told_from_more_load(void **state)
{
	for (int is_costly = 0; is_costly < 2; is_costly++) {
		AUTO_WORLD struct world w = world_new(20, 7, NULL);

		run_for(&w, 600);
		w.release = "1.1";
		w.tide *= is_costly ? 1 : 2;
		for (int i = 0; i < w.n; i++)
			w.hosts[i].price *= is_costly ? 1.6 : 1;
		run_for(&w, 600);

		json_auto_t *upgrades = helm_upgrades(w.helm, w.now);

		assert_string_equal(string_in(upgrades, "0.previous"), "1.0");
		assert_int_equal(json_is_true(json_at(upgrades, "0.costlier")), is_costly);
	}
}

RUN_TESTS(TEST(canaries_are_stable_cover_each_model_and_grow_by_stages),
	  TEST(each_fault_of_the_canaries_stops_a_cheap_change),
	  TEST(what_befalls_all_hosts_is_not_the_changes_fault),
	  TEST(narrower_selectors_win_bursts_expire_and_a_rollback_restores),
	  TEST(of_two_pushes_at_once_one_is_told_of_the_conflict),
	  TEST(no_host_that_a_change_would_not_reach_is_a_canary),
	  TEST(a_restart_at_any_step_ends_as_without_it),
	  TEST(a_costlier_release_is_told_from_more_load),
	  TEST(twice_the_limit_stops_in_the_first_stage_and_half_of_it_goes_through))
