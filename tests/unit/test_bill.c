/* The overhead query, and what fleet says of ceilings. */
#include "tests/unit/fixtures.h"

#define MIB (UINT64_C(1) << 20)

static void add_cost(struct batch *b, struct batch_overhead cost)
{
	g_array_append_val(b->overhead, cost);
}

/* Eight CPUs, and 80 ms in all: 0.1%. A fixture batch has two, and takes 0.05%. */
static struct batch *governed_batch(const char *host, uint64_t sequence)
{
	struct batch *b = fixture_batch(host, sequence);

	b->cpus = 8;
	b->budget_cores = 0.04;
	b->memory = (struct batch_memory){ (30 + sequence) * MIB, 50 * MIB, 8 * MIB, 250 * MIB };
	batch_add_label(b, b->labels, "kind", "large");
	batch_add_label(b, b->labels, "region", "eu");
	g_array_set_size(b->overhead, 0);
	add_cost(b, (struct batch_overhead){ "sampling", 0, 100, 20 * MS, false });
	add_cost(b, (struct batch_overhead){ "sampling", 1, 200, 20 * MS, true });
	add_cost(b, (struct batch_overhead){ "gazing", -1, 5, 10 * MS, true });
	add_cost(b, (struct batch_overhead){ "agent", -1, 7, 5 * MS, true, "blink" });
	add_cost(b, (struct batch_overhead){ "agent", -1, 9, 15 * MS, false, "unwind" });
	add_cost(b, (struct batch_overhead){ "agent", -1, 3, 10 * MS, true, "drain" });
	batch_add_loss(b, "throttled", 2, false);
	batch_add_loss(b, "ring_full", 1, true);
	return b;
}

static struct store *mixed_store(void)
{
	struct store *store = fixture_empty_store();
	struct batch *shedding = governed_batch("new", 6);

	g_ptr_array_add(shedding->shed, "tracking");
	fixture_store(store, fixture_batch("elder", 0));
	fixture_store(store, governed_batch("new", 0));
	fixture_store(store, shedding);
	return store;
}

static void the_agent_is_one_record_of_batches_with_its_stages_inside(void **state)
{
	g_autoptr(Store) store = mixed_store();
	json_auto_t *a = fixture_answer(store, "overhead", "");
	json_t *agent = json_at(a, "records.3");

	assert_int_equal(json_array_size(json_at(a, "records")), 4);
	assert_false(fixture_has(a, "", "groups"));
	assert_string_equal(string_in(a, "records.2.kind"), "gazing");
	assert_string_equal(string_in(agent, "kind"), "agent");
	assert_string_equal(string_in(agent, "method"), "estimated");
	assert_near(number_in(agent, "count"), 3, 0);
	assert_near(number_in(agent, "time_ns"), 64 * MS, 0);
	assert_string_equal(string_in(agent, "stages.0.stage"), "drain");
	assert_near(number_in(agent, "stages.1.count"), 18, 0);
	assert_string_equal(string_in(agent, "stages.2.stage"), "blink");
	assert_true(json_is_null(json_at(agent, "stages.3.stage")));
	assert_near(number_in(agent, "stages.3.time_ns"), 4 * MS, 0);

	assert_int_equal(json_array_size(json_at(a, "kinds")), 3);
	assert_near(number_in(a, "kinds.0.time_ns"), 86 * MS, 0);
	assert_string_equal(string_in(a, "kinds.0.method"), "estimated");
}

static void each_group_is_a_share_of_its_own_capacity(void **state)
{
	g_autoptr(Store) store = mixed_store();
	json_auto_t *hosts = fixture_answer(store, "overhead", "by=host");
	json_auto_t *minutes = fixture_answer(store, "overhead", "step=1m");
	json_auto_t *cpus = fixture_answer(store, "overhead", "by=region,cpu,kind");

	assert_near(number_in(hosts, "total_percent"), 100 * 0.17 / 180, 1e-9);
	assert_string_equal(string_in(hosts, "groups.0.labels.host"), "new");
	assert_near(number_in(hosts, "groups.0.total_percent"), 0.1, 1e-9);
	assert_near(number_in(hosts, "groups.0.records.0.percent"), 0.05, 1e-9);
	assert_near(number_in(hosts, "groups.0.records.2.count"), 2, 0);
	assert_near(number_in(hosts, "groups.0.throttled"), 4, 0);
	assert_near(number_in(hosts, "groups.0.lost"), 2, 0);
	assert_near(number_in(hosts, "groups.1.total_percent"), 0.05, 1e-9);
	assert_near(number_in(hosts, "groups.1.bytes"), 1000, 0);
	assert_near(number_in(hosts, "groups.1.throttled"), 0, 0);

	assert_near(number_in(minutes, "groups.0.total_percent"), 0.09, 1e-9);
	assert_string_equal(string_in(minutes, "groups.1.time"), "2027-01-15T08:01:00Z");
	assert_near(number_in(minutes, "groups.1.capacity_seconds"), 80, 0);

	assert_int_equal(json_object_size(json_at(cpus, "groups.0.labels")), 1);
	assert_near(number_in(cpus, "groups.0.records.1.cpu"), 1, 0);
	assert_near(number_in(cpus, "groups.0.records.1.percent"), 0.025, 1e-9);
	assert_true(json_is_null(json_at(cpus, "groups.1.labels.region")));
}

static void ceilings_come_from_the_agents_that_report_them(void **state)
{
	g_autoptr(Store) store = mixed_store();
	json_auto_t *a = fixture_answer(store, "overhead", "by=host");
	json_auto_t *fleet = fixture_answer(store, "fleet", "");
	json_t *new[] = { a, json_at(a, "groups.0"), json_at(fleet, "hosts.1") };
	json_t *old[] = { json_at(a, "groups.1"), json_at(fleet, "hosts.0") };

	for (size_t i = 0; i < G_N_ELEMENTS(new); i++) {
		assert_near(number_in(new[i], "budget.percent"), 0.5, 1e-9);
		assert_near(number_in(new[i], "budget.cores"), 0.04, 1e-9);
		assert_near(number_in(new[i], "memory.resident_bytes"), 36 * MIB, 0);
		assert_near(number_in(new[i], "memory.peak_bytes"), 50 * MIB, 0);
		assert_near(number_in(new[i], "memory.bpf_bytes"), 8 * MIB, 0);
		assert_near(number_in(new[i], "memory.limit_bytes"), 250 * MIB, 0);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(old); i++) {
		assert_true(json_is_null(json_at(old[i], "budget.percent")));
		assert_true(json_is_null(json_at(old[i], "memory.peak_bytes")));
		assert_contains(string_in(old[i], "memory.reason"), "did not report");
	}
	assert_near(number_in(a, "budget.coverage"), 160.0 / 180, 1e-9);
	assert_near(number_in(a, "memory.coverage"), 160.0 / 180, 1e-9);
	assert_string_equal(string_in(fleet, "hosts.1.shed.0"), "tracking");
	assert_int_equal(json_array_size(json_at(fleet, "hosts.0.shed")), 0);
}

static void the_newest_steps_are_kept_and_the_rest_counted(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *early = governed_batch("a", 0), *late = governed_batch("b", 1);

	for (uint64_t i = 0; i < 1010; i++)
		g_array_append_vals(
			early->steps,
			&(struct batch_step){ i, "lower", "rate", (double)i, 1, "costly" }, 1);
	g_array_append_vals(late->steps,
			    &(struct batch_step){ 2000000, "mute", "gazing", 0, 0, "why" }, 1);
	fixture_store(store, late);
	fixture_store(store, early);

	json_auto_t *a = fixture_answer(store, "overhead", ""),
		    *one = fixture_answer(store, "overhead", "host=b");
	assert_near(number_in(a, "steps_left_out"), 11, 0);
	assert_near(number_in(a, "steps.0.before"), 11, 0);
	assert_true(json_equal(json_at(a, "steps.999"), json_at(one, "steps.0")));
	assert_near(number_in(one, "steps_left_out"), 0, 0);
	assert_string_equal(string_in(one, "steps.0.time"), "2027-01-15T08:00:12Z");
	assert_string_equal(string_in(one, "steps.0.host"), "b");
	assert_string_equal(string_in(one, "steps.0.action"), "mute");
	assert_true(json_is_null(json_at(one, "steps.0.after")));
}

static void a_wrong_or_huge_question_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "by=regoin", "did you mean region?" },
		{ "by=service", "for whole hosts" },
		{ "by=,", "names no key" },
		{ "step=0s", "the shortest" },
		{ "by=host,cpu", "over 100000 rows" },
	};
	g_autoptr(Store) store = mixed_store();
	struct error err;

	for (int host = 0; host < 2; host++) {
		struct batch *b = fixture_batch(host ? "wide" : "wider", 0);

		for (int cpu = 0; cpu < 50001; cpu++)
			add_cost(b, (struct batch_overhead){ "sampling", cpu, 1, 1, false });
		fixture_store(store, b);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *params = g_strconcat(
			cases[i][0], i + 1 < G_N_ELEMENTS(cases) ? "&host=new" : "", NULL);

		assert_null(fixture_ask(store, "overhead", params, &err));
		assert_contains(err.text, cases[i][1]);
	}
}

RUN_TESTS(TEST(the_agent_is_one_record_of_batches_with_its_stages_inside),
	  TEST(each_group_is_a_share_of_its_own_capacity),
	  TEST(ceilings_come_from_the_agents_that_report_them),
	  TEST(the_newest_steps_are_kept_and_the_rest_counted),
	  TEST(a_wrong_or_huge_question_is_refused))
