/* Roll-ups change no answer: a store that is tended is compared with SQLite that never is. */
#include "base/units.h"
#include "collector/store/clickhouse/engine.h"
#include "collector/store/clickhouse/import.h"
#include "collector/store/rollup.h"
#include "tests/unit/fixtures.h"

#define T0 FIXTURE_START_NS /* on the hour */
#define LENGTH (150 * MINUTE)
#define PICK(rand, array) (array)[g_rand_int_range(rand, 0, G_N_ELEMENTS(array))]

static int64_t random_below(GRand *rand, int64_t end)
{
	return (int64_t)g_rand_double_range(rand, 0, (double)end);
}

static void check_cover(int64_t since_ns, int64_t until_ns, int64_t step_ns)
{
	struct stretch cover[MAX_STRETCHES];
	size_t n = rollup_cover(since_ns, until_ns, step_ns, cover);
	int64_t reached_ns = since_ns;

	for (const struct stretch *s = cover; s < cover + n; reached_ns = s++->until_ns) {
		int64_t period = s->level == LEVEL_RAW ? 1 : level_period_ns[s->level];

		assert_true(s->since_ns == reached_ns && s->until_ns > s->since_ns);
		assert_true(s->since_ns % period == 0 && s->until_ns % period == 0);
		assert_true(step_ns % period == 0);
		if (s->level == LEVEL_HOUR)
			continue;

		int64_t longer = level_period_ns[MAX(s->level + 1, LEVEL_MINUTE)];
		assert_true(step_ns % longer != 0 ||
			    s->since_ns / longer + (s->since_ns % longer > 0) >=
				    s->until_ns / longer);
	}
	assert_true(reached_ns == until_ns);
}

static void a_cover_tiles_its_range_with_the_longest_periods(void **state)
{
	static const int64_t grains[] = { 1, SECOND, MINUTE, 10 * MINUTE, HOUR };
	static const int64_t steps[] = { 0, 0, 90 * SECOND, MINUTE, 30 * MINUTE, HOUR, DAY };
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);

	for (int i = 0; i < 20000; i++) {
		int64_t a = PICK(rand, grains), b = PICK(rand, grains);
		int64_t since_ns = (T0 + random_below(rand, 3 * HOUR)) / a * a;
		int64_t until_ns = (since_ns + random_below(rand, 3 * HOUR)) / b * b;

		check_cover(since_ns, MAX(since_ns, until_ns), PICK(rand, steps));
	}
	check_cover(0, INT64_MAX, 0);
}

struct upload {
	unsigned int host;
	uint64_t sequence;
	int64_t start_ns, duration_ns, arrival_ns;
	uint32_t seed;
};

static const char *const hosts[] = { "web-1", "web-2", "ahead" };

/* ClickHouse takes a dozen statements for each minute that has samples, so it gets fewer. */
static bool is_sparse(void)
{
	return fixture_is_clickhouse() && !g_getenv("SACCADE_TEST_SEEDS");
}

/* Some fall on the batch's very end, which may be a period's border too. */
static uint64_t time_of(int i, int n, const struct batch *b)
{
	return (uint64_t)(is_sparse() ? b->duration_ns / US * (2 * i / n)
				      : b->duration_ns / US * i / (n - 1));
}

static void add_sightings(struct batch *b, GRand *rand)
{
	static const enum verdict verdicts[] = { VERDICT_KEPT,           VERDICT_KEPT,
						 VERDICT_KEPT,           VERDICT_CROSSED,
						 VERDICT_CROSSED_MODULE, VERDICT_SWITCHED };
	int samples = g_rand_int_range(rand, 2, 24), events = g_rand_int_range(rand, 2, 8);

	for (int i = 0; i < samples; i++) {
		fixture_add(
			b, 1,
			(struct fixture_sample){ random_below(rand, b->nodes->len),
						 random_below(rand, b->label_sets->len),
						 PICK(rand, verdicts),
						 { random_below(rand, 40), random_below(rand, 9) },
						 .period_us = g_rand_int_range(rand, 1000, 4000),
						 .net_ns = g_rand_int_range(rand, 80000, 120000) });
		ARRAY_AT(b->samples, struct batch_sample, i)->time_us = time_of(i, samples, b);
		ARRAY_AT(b->samples, struct batch_sample, i)->unwatched =
			random_below(rand, 10) == 0;
	}
	for (int i = 0; i < events; i++) {
		struct batch_event e = { time_of(i, events, b),
					 random_below(rand, b->label_sets->len),
					 random_below(rand, b->nodes->len),
					 .weight = g_rand_int_range(rand, 1, 500) };

		g_array_append_val(b->events, e);
	}
}

static void add_totals(struct batch *b, GRand *rand)
{
	static const char *const names[] = { TOTAL_CPU, "page-faults", TOTAL_THROTTLED };

	b->totals.wanted_ns = SECOND;
	b->totals.steal_ns = random_below(rand, SECOND / 10);
	for (uint32_t n = 0; n < G_N_ELEMENTS(names); n++) {
		g_ptr_array_add(b->totals.names, (void *)names[n]);
		for (uint32_t set = 0; set < b->label_sets->len; set++)
			g_array_append_vals(b->totals.rows,
					    &(struct batch_total){ set, n,
								   MS + random_below(rand, SECOND),
								   n ? random_below(rand, MS) : 0 },
					    1);
	}
}

static struct batch *batch_of(const struct upload *u)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(u->seed);
	struct batch *b = fixture_batch(hosts[u->host], u->sequence);
	struct batch_group *g = ARRAY_AT(b->groups, struct batch_group, 0);
	GArray *threaded = batch_add_label_set(b);

	b->start_unix_ns = u->start_ns;
	b->duration_ns = u->duration_ns;
	b->effective_rate = u->seed % 8 ? 499 : 250;
	b->event_rate = 100;
	b->probe_ns.error = 100;
	g->ways[0] = (struct batch_way){ BATCH_EXACT, .weight = 100 };
	g->probes[0] = (struct batch_probe){ 0.1, 0.01 };
	if (u->host == 1)
		g->names[g->n_counters++] = "minor-faults";
	batch_add_label(b, b->labels, "zone", u->host ? "west" : "east");
	batch_add_label(b, threaded, "service", "api");
	batch_add_label(b, threaded, "version", u->start_ns < T0 + HOUR ? "1" : "2");
	batch_add_label(b, threaded, "thread", "worker");
	add_sightings(b, rand);
	if (u->host != 1)
		add_totals(b, rand);
	return b;
}

static int by_arrival(const void *a, const void *b)
{
	return COMPARE(((const struct upload *)a)->arrival_ns,
		       ((const struct upload *)b)->arrival_ns);
}

/* One host's batches end on borders, and one's clock is five minutes ahead. */
static GArray *plan_uploads(GRand *rand)
{
	GArray *uploads = ARRAY_OF(struct upload);

	for (unsigned int host = 0; host < G_N_ELEMENTS(hosts); host++) {
		struct upload u = { host, .start_ns = T0 };

		for (; u.start_ns < T0 + LENGTH; u.sequence++, u.start_ns += u.duration_ns) {
			u.duration_ns = host ? MINUTE + random_below(rand, 6 * MINUTE) : 5 * MINUTE;
			u.duration_ns *= is_sparse() ? 4 : 1;
			u.arrival_ns = u.start_ns + u.duration_ns - (host == 2 ? 5 * MINUTE : 0);
			if (random_below(rand, 4) == 0)
				u.arrival_ns += random_below(rand, 25 * MINUTE);
			u.seed = g_rand_int(rand);
			g_array_append_val(uploads, u);
		}
	}
	g_array_sort(uploads, by_arrival);
	return uploads;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as an answer */
static bool is_alike(json_t *a, json_t *b)
{
	bool alike = json_array_size(a) == json_array_size(b) &&
		     json_object_size(a) == json_object_size(b);
	const char *key;
	json_t *value;

	if (json_is_real(a) && json_is_real(b))
		return fabs(json_real_value(a) - json_real_value(b)) <=
		       1e-6 * (1e-3 + fabs(json_real_value(a)));
	if (!b || (!json_is_array(a) && !json_is_object(a)))
		return json_equal(a, b);
	for (size_t i = 0; i < json_array_size(a); i++)
		alike = alike && is_alike(json_array_get(a, i), json_array_get(b, i));
	json_object_foreach(a, key, value) {
		if (alike && !(alike = is_alike(value, json_object_get(b, key))))
			print_error("differs within: %s\n", key);
	}
	return alike;
}

static void assert_same_report(struct store *a, struct store *b, const char *params)
{
	json_auto_t *one = fixture_report(a, params), *other = fixture_report(b, params);

	json_object_del(one, "detail_since");
	json_object_del(other, "detail_since");
	json_object_set(other, "partial", json_object_get(one, "partial"));
	if (!is_alike(one, other))
		fail_msg("the answers to %s differ", params);
}

/* Roll-ups can answer these. */
static const char *const rolled_questions[] = {
	"by=function",
	"by=service",
	"by=host",
	"by=host,service&label=zone=west",
	"by=function,version&service=api",
	"by=function&label=version!=1",
	"by=service&host=web-2",
	"by=function&weight=page-faults",
	"by=service&function=parse",
	"by=zone&label=host=~web.*",
};
static const char *const raw_questions[] = { "by=function&host=web-1", "by=thread", "by=stack",
					     "by=service&label=thread=worker", "by=module" };

static char *question(const char *what, int64_t since_ns, int64_t until_ns, const char *step)
{
	return g_strdup_printf("%s&since=%s&until=%s%s", what, format_time(since_ns).text,
			       format_time(until_ns).text, step);
}

struct pair {
	struct store *plain, *tended;
	GRand *rand;
	int64_t now_ns;
	struct retention retention;
};

static void compare_at_random(struct pair *p, int64_t from_ns)
{
	static const int64_t grains[] = { SECOND, MINUTE, 10 * MINUTE, HOUR };
	static const char *const steps[] = { "",          "",          "",           "&step=1h",
					     "&step=30m", "&step=25m", "&step=1000s" };
	int64_t a = PICK(p->rand, grains), b = PICK(p->rand, grains);
	int64_t since_ns =
		(from_ns + random_below(p->rand, (p->now_ns - from_ns) / 3 + 1) + a - 1) / a * a;
	int64_t until_ns = ((since_ns + random_below(p->rand, LENGTH)) / b + 1) * b;
	const char *what = random_below(p->rand, 8) ? PICK(p->rand, rolled_questions)
						    : PICK(p->rand, raw_questions);
	g_autofree char *params = question(what, since_ns, until_ns, PICK(p->rand, steps));

	assert_same_report(p->plain, p->tended, params);
}

/* A single turn leaves the work half done, which queries must not notice either. */
static void tend_at(struct pair *p, int64_t now_ns, bool fully)
{
	struct tending t = { now_ns, now_ns - p->now_ns, p->retention };
	struct error err;
	bool more;

	p->now_ns = now_ns;
	if (fully)
		fixture_tend(p->tended, t);
	else
		assert_int_equal(p->tended->ops->tend(p->tended, &t, &more, &err), 0);
}

/* Questions start where the store says that it lacks nothing, give or take the clock ahead. */
static void play(struct pair *p)
{
	g_autoptr(GArray) uploads = plan_uploads(p->rand);

	ARRAY_EACH(const struct upload, u, uploads) {
		if (random_below(p->rand, 4))
			tend_at(p, MAX(u->arrival_ns, p->now_ns), g_rand_boolean(p->rand));
		assert_int_equal(fixture_send(p->plain, batch_of(u), u->arrival_ns, NULL), 0);
		assert_int_equal(fixture_send(p->tended, batch_of(u), u->arrival_ns, NULL), 0);

		int64_t since_ns = p->tended->ops->status(p->tended).detail_since_ns;
		if (random_below(p->rand, 3) == 0 || since_ns)
			compare_at_random(p, since_ns ? since_ns + 5 * MINUTE + 1 : T0 - HOUR);
	}
}

static void compare_whole_hours(struct store *plain, struct store *other)
{
	for (size_t i = 0; i < G_N_ELEMENTS(rolled_questions); i++) {
		g_autofree char *params =
			question(rolled_questions[i], T0, T0 + 3 * HOUR, i % 2 ? "&step=1h" : "");

		assert_same_report(plain, other, params);
	}
}

static void tending_changes_no_report_and_hours_outlast_their_batches(void **state)
{
	const char *seeds = g_getenv("SACCADE_TEST_SEEDS");

	for (uint32_t seed = is_sparse(); seed < (seeds ? g_ascii_strtoull(seeds, NULL, 10) : 2);
	     seed++) {
		g_autoptr(Store) plain = fixture_sqlite_store(), tended = fixture_empty_store();
		g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
		struct pair p = { plain, tended, rand, T0, KEEP_ALL };

		if (seed % 2)
			p.retention.detail_ns = 95 * MINUTE;
		play(&p);
		p.retention.detail_ns = HOUR;
		tend_at(&p, T0 + DAY, true);

		json_auto_t *stacks = fixture_report(tended, "by=stack");
		assert_near(number_in(stacks, "samples"), 0, 0);
		assert_int_equal(tended->ops->status(tended).unrolled, 0);
		compare_whole_hours(plain, tended);
	}
}

static struct batch *small_batch(const char *host, uint64_t sequence)
{
	struct batch *b = fixture_batch(host, sequence);

	fixture_add(b, 3, (struct fixture_sample){ IN_PARSE });
	return b;
}

static double samples_for(struct store *store, const char *params)
{
	json_auto_t *answer = fixture_report(store, params);

	return number_in(answer, "samples");
}

static double samples_within(struct store *store, int64_t since_ns, int64_t until_ns)
{
	g_autofree char *params = question("by=function", since_ns, until_ns, "");

	return samples_for(store, params);
}

static void a_sample_at_the_end_of_its_batch_is_in_one_of_two_ranges(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = small_batch("a", 5);

	ARRAY_AT(b->samples, struct batch_sample, 2)->time_us = 10 * SECOND / US;
	fixture_store(store, b);
	assert_near(samples_within(store, T0, T0 + MINUTE), 2, 0);
	assert_near(samples_within(store, T0 + MINUTE, T0 + HOUR), 1, 0);
}

static void a_rollup_stays_while_any_of_its_batches_does(void **state)
{
	g_autoptr(Store) store = fixture_sqlite_store();
	struct retention r = { 4 * HOUR, HOUR, INT64_MAX };

	fixture_send(store, small_batch("ahead", 0), T0 - MINUTE, NULL);
	fixture_tend(store, (struct tending){ T0 + 10 * SECOND, 70 * SECOND, r });
	fixture_send(store, small_batch("a", 0), T0 + 10 * SECOND, NULL);
	fixture_tend(store, (struct tending){ T0 + 3 * HOUR, 3 * HOUR, r });
	fixture_tend(store, (struct tending){ T0 + 4 * HOUR, HOUR - SECOND, r });
	assert_int_equal(store->ops->status(store).expired, 1);
	assert_true(store->ops->status(store).detail_since_ns < T0);
	for (enum level level = LEVEL_MINUTE; level < LEVELS; level++)
		assert_near(samples_within(store, T0, T0 + level_period_ns[level]), 6, 0);
}

static void successive_selections_on_one_connection_are_each_their_own(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = small_batch("a", 0);

	batch_add_label(b, b->label_sets->pdata[SERVICE_DB], "thread", "log");
	fixture_add(b, 2, (struct fixture_sample){ IN_MAIN, SERVICE_DB });
	fixture_store(store, b);
	fixture_store(store, small_batch("b", 0));
	for (int i = 0; i < 2; i++) {
		json_auto_t *all = fixture_answer(store, "labels", "");
		json_auto_t *none = fixture_answer(store, "labels", "host=c");

		assert_false(json_equal(all, none));
		assert_near(samples_for(store, "label=thread=log"), 2, 0);
		assert_near(samples_for(store, "host=b"), 3, 0);
		assert_near(samples_for(store, ""), 8, 0);
		assert_near(samples_for(store, "host=a"), 5, 0);
	}
}

static void a_damaged_block_costs_the_rollups_only_itself(void **state)
{
	g_autoptr(Store) store = fixture_open_store("damaged");

	for (uint64_t i = 0; i < 3; i++)
		fixture_store(store, small_batch("a", 4 * i));
	fixture_sql("damaged", "UPDATE blocks SET samples = x'00' WHERE batch = 1");
	fixture_tend(store, (struct tending){ T0 + DAY, DAY, KEEP_ALL });
	assert_int_equal(store->ops->status(store).unrolled, 0);
	assert_near(samples_within(store, T0, T0 + HOUR), 6, 0);
}

static void a_copy_of_a_store_in_use_gives_the_same_answers(void **state)
{
	g_autofree char *from = scratch_path("original"), *to = scratch_path("copy");
	g_autofree char *nowhere = scratch_path("no/such/folder");
	g_autoptr(Store) store = fixture_open_store("original");
	struct error err;

	for (uint64_t i = 0; i < 6; i++) {
		struct upload u = { i % 3, i, T0 + (int64_t)i * 25 * MINUTE, 25 * MINUTE,
				    .seed = i };

		fixture_tend(store, (struct tending){ u.start_ns, 25 * MINUTE, KEEP_ALL });
		fixture_store(store, batch_of(&u));
	}
	assert_int_equal(store_copy_sqlite(from, to, &err), 0);

	g_autoptr(Store) copy = fixture_open_store("copy");
	compare_whole_hours(store, copy);
	assert_same_report(store, copy, "by=stack");
	assert_true(fixture_store(copy, small_batch(hosts[0], 0)));
	assert_int_equal(fixture_sql("copy", "PRAGMA auto_vacuum"), 2);
	assert_int_equal(store_copy_sqlite(from, nowhere, &err), -EIO);
	assert_contains(err.text, "cannot write");
	assert_int_equal(store_copy_sqlite(nowhere, to, &err), -EIO);
	assert_contains(err.text, "cannot read");
}

static void need_clickhouse(void)
{
	if (fixture_is_clickhouse())
		return;
	print_message("needs ClickHouse, which `scripts/test clickhouse` gives it\n");
	skip();
}

static void a_clock_that_leaps_leaves_room_for_the_inserts_under_way(void **state)
{
	need_clickhouse();

	g_autoptr(Store) store = fixture_empty_store();
	struct ch_store *engine = (struct ch_store *)store;
	int64_t stamp_ns = ch_books_of(engine->members).clock_ns;

	engine->insert_ns = HOUR;
	for (int i = 0; i < 3; i++)
		fixture_tend(store, (struct tending){ T0, HOUR, KEEP_ALL });
	assert_true(ch_books_of(engine->members).clock_ns == stamp_ns + 3 * HOUR);
	assert_true(ch_books_of(engine->members).rolled_ns <= stamp_ns);
	engine->insert_ns = 1;
	for (int i = 0; i < 3; i++)
		fixture_tend(store, (struct tending){ T0, SECOND, KEEP_ALL });
	assert_true(ch_books_of(engine->members).rolled_ns > stamp_ns + 2 * HOUR);
}

/* Each step is made by a new import, as if the last had been killed, and a judge is at work. */
static void import_in_steps(struct store *from, struct store *to)
{
	struct error err;

	for (bool is_done = false; !is_done;) {
		g_autoptr(Import) import = NULL;

		if (import_begin(from, to, &import, &err) < 0 || import_step(import, &err) < 0)
			fail_msg("%s", err.text);
		is_done = import_progress(import).is_done;
		assert_int_equal(import_progress(import).left_out, 0);
		if (!is_done)
			fixture_tend(to, (struct tending){ T0, 0, KEEP_ALL });
	}
}

static void assert_same_fleet(struct store *a, struct store *b)
{
	json_auto_t *one = fixture_answer(a, "fleet", ""), *other = fixture_answer(b, "fleet", "");

	assert_true(is_alike(one, other));
}

/* The source has roll-ups of every level, pending ones, and hours that lack some of their batches.
 */
static void a_migrated_store_answers_as_the_original_and_goes_on_from_there(void **state)
{
	need_clickhouse();

	g_autoptr(Store) plain = fixture_sqlite_store(), source = fixture_open_store("source");
	g_autoptr(Store) target = fixture_empty_store();
	g_autoptr(GRand) rand = g_rand_new_with_seed(3);
	struct pair p = { plain, source, rand, T0, { 45 * MINUTE, INT64_MAX, INT64_MAX } };
	struct upload last = { 0, 1000, T0 + LENGTH, MINUTE, .seed = 1 };
	/* From the host's last batch on, which is stored all the same. */
	struct postmark report = {
		T0, 0, 1, { { "web-1", is_sparse() ? 7 : 29, 990, "spool_full" } }
	};

	play(&p);
	assert_int_equal(fixture_send(plain, batch_of(&last), p.now_ns, &report), 0);
	assert_int_equal(fixture_send(source, batch_of(&last), p.now_ns, &report), 0);
	assert_true(source->ops->status(source).expired && source->ops->status(source).unrolled);
	import_in_steps(source, target);
	p = (struct pair){ source, target, rand, p.now_ns, KEEP_ALL };
	ch_tend_until(target, 0);
	tend_at(&p, p.now_ns, true);
	assert_true(target->ops->status(target).detail_since_ns ==
		    source->ops->status(source).detail_since_ns);
	assert_same_fleet(source, target);
	for (int i = 0; i < 30; i++)
		compare_at_random(&p, T0);
	assert_int_equal(fixture_send(target, batch_of(&last), p.now_ns, NULL), DUPLICATE);
	ch_tend_until(target, INT64_MAX);
	tend_at(&p, T0 + DAY, true);
	assert_int_equal(target->ops->status(target).unrolled, 0);
	compare_whole_hours(plain, target);
}

static struct store *open_released(const char *name)
{
	g_autofree char *folder = g_path_get_dirname(__FILE__), *path = scratch_path(name);
	g_autofree char *packed = g_build_filename(folder, "../e2e/released/store.gz", NULL);
	g_autofree char *out = g_strconcat(path, ".gz", NULL), *bytes = NULL;
	char *argv[] = { "gzip", "-d", out, NULL };
	size_t len;

	assert_true(g_file_get_contents(packed, &bytes, &len, NULL));
	assert_true(g_file_set_contents(out, bytes, (gssize)len, NULL));
	assert_true(g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL,
				 NULL, NULL));
	return fixture_open_store(name);
}

static void an_upgraded_store_is_rolled_up_and_keeps_its_names(void **state)
{
	static const char *const keys[] = { "by=function", "by=host,service", "by=stack" };
	g_autoptr(Store) plain = open_released("plain"), tended = open_released("tended");
	struct retention r = { 2 * DAY, INT64_MAX, INT64_MAX };

	assert_true(tended->ops->status(tended).upgraded);
	assert_true(tended->ops->status(tended).unrolled > 0);
	assert_true(samples_for(plain, "") > 0);
	for (size_t days = 1; days <= 3; days++) {
		fixture_tend(tended, (struct tending){ 2 * T0, DAY, r });
		assert_int_equal(tended->ops->status(tended).unrolled, 0);
		assert_int_equal(tended->ops->status(tended).expired > 0, days == 3);
		for (size_t i = 0; i < G_N_ELEMENTS(keys) - (days == 3); i++) {
			g_autofree char *params = question(keys[i], HOUR, 2 * T0, "");
			json_auto_t *a = fixture_report(plain, params),
				    *b = fixture_report(tended, params);

			assert_true(is_alike(json_at(a, "rows"), json_at(b, "rows")));
		}
	}
}

RUN_TESTS(TEST(a_cover_tiles_its_range_with_the_longest_periods),
	  TEST(tending_changes_no_report_and_hours_outlast_their_batches),
	  TEST(a_sample_at_the_end_of_its_batch_is_in_one_of_two_ranges),
	  TEST(a_rollup_stays_while_any_of_its_batches_does),
	  TEST(successive_selections_on_one_connection_are_each_their_own),
	  TEST(a_damaged_block_costs_the_rollups_only_itself),
	  TEST(a_copy_of_a_store_in_use_gives_the_same_answers),
	  TEST(a_clock_that_leaps_leaves_room_for_the_inserts_under_way),
	  TEST(a_migrated_store_answers_as_the_original_and_goes_on_from_there),
	  TEST(an_upgraded_store_is_rolled_up_and_keeps_its_names))
