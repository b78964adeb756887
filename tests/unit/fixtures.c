#include "tests/unit/fixtures.h"

#include <ftw.h>
#include <glib/gstdio.h>
#include <sqlite3.h>
#include <stdlib.h>

#include "collector/ingest/ingest.h"
#include "collector/query/query.h"
#include "collector/store/clickhouse/clickhouse.h"

void check_near(double value, double expected, double margin, const char *file, int line)
{
	if (!(fabs(value - expected) <= margin)) {
		print_error("%.9g is not within %.9g of %.9g\n", value, margin, expected);
		_fail(file, line);
	}
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
	if (!text || !strstr(text, part)) {
		print_error("\"%s\" lacks \"%s\"\n", text ? text : "(null)", part);
		_fail(file, line);
	}
}

double random_normal(GRand *rand)
{
	double radius = sqrt(-2 * log(1 - g_rand_double(rand)));

	return radius * cos(2 * G_PI * g_rand_double(rand));
}

uint64_t random_poisson(GRand *rand, double mean)
{
	double product = g_rand_double(rand), limit = exp(-mean);
	uint64_t n = 0;

	if (mean > 50)
		return (uint64_t)fmax(0, round(mean + sqrt(mean) * random_normal(rand)));
	for (; product > limit; n++)
		product *= g_rand_double(rand);
	return n;
}

static char *scratch;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *where)
{
	return remove(path);
}

static void remove_scratch(void)
{
	nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

char *scratch_path(const char *name)
{
	if (!scratch) {
		scratch = g_dir_make_tmp("saccade-test-XXXXXX", NULL);
		atexit(remove_scratch);
	}
	return g_build_filename(scratch, name, NULL);
}

char *scratch_file(const char *name, const void *data, gssize len)
{
	char *path = scratch_path(name);
	g_autofree char *folder = g_path_get_dirname(path);

	g_mkdir_with_parents(folder, 0700);
	g_unlink(path);
	assert_true(
		g_file_set_contents_full(path, data, len, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
	return path;
}

static void add_code(struct batch *b)
{
	static const struct batch_module modules[] = {
		{ "aa11", "api", false },
		{ "bb22", "[kernel]", true },
		{ "cc33", "libz.so", false },
	};
	static const struct batch_function functions[] = {
		{ 0, 0x100, "main" },       { 0, 0x200, "parse" }, { 0, 0x300, "render(int)" },
		{ 1, 0x400, "clear_page" }, { 2, 0x1234, "" },
	};
	static const struct batch_node nodes[] = {
		[IN_MAIN] = { BATCH_NO_CALLER, 0, 4 },
		[IN_PARSE] = { IN_MAIN, 1, 8 },
		[IN_RENDER] = { IN_MAIN, 2, 12 },
		[IN_PARSE_FAULT] = { IN_PARSE, 3, 16 },
		[IN_NAMELESS] = { IN_MAIN, 4, 0 },
		[IN_KERNEL_THREAD] = { BATCH_NO_CALLER, 3, 16 },
	};

	g_array_append_vals(b->modules, modules, G_N_ELEMENTS(modules));
	g_array_append_vals(b->functions, functions, G_N_ELEMENTS(functions));
	g_array_append_vals(b->nodes, nodes, G_N_ELEMENTS(nodes));
}

struct batch *fixture_batch(const char *host, uint64_t sequence)
{
	static const struct batch_group group = {
		1, { "page-faults" }, .share = 1, .core_type = ""
	};
	static const struct batch_missing missing[] = { { "cycles", "no PMU" },
							{ "instructions", "no PMU" } };
	static const struct batch_overhead overhead[] = { { "sampling", 0, 380, 6 * MS, false },
							  { "agent", -1, 1, 4 * MS, true } };
	struct batch *b = batch_new();

	g_strlcpy((char *)b->run_id, host, sizeof(b->run_id));
	b->sequence = sequence;
	b->duration_ns = 10 * SECOND;
	b->start_unix_ns = FIXTURE_START_NS + (int64_t)sequence * b->duration_ns;
	b->agent_version = "1.2.3";
	b->engine = "timer";
	b->trigger = "cpu-clock";
	b->rate = b->effective_rate = 499;
	b->window_ns = 110 * US;
	b->cpus = 2;
	b->probe_ns.mean = FIXTURE_PROBE_NS;
	batch_add_label(b, b->labels, "host", host);
	batch_add_label(b, batch_add_label_set(b), "service", "api");
	batch_add_label(b, batch_add_label_set(b), "service", "db");
	g_array_append_val(b->groups, group);
	g_array_append_vals(b->missing, missing, G_N_ELEMENTS(missing));
	g_array_append_vals(b->overhead, overhead, G_N_ELEMENTS(overhead));
	add_code(b);
	return b;
}

void fixture_add(struct batch *b, unsigned int times, struct fixture_sample in)
{
	while (times-- > 0) {
		struct batch_sample s = {
			.time_us = b->samples->len * UINT64_C(100),
			.tid = 100 + 10 * in.service + in.thread,
			.label_set = in.service,
			.stack = in.stack,
			.period_us = in.period_us ? in.period_us : 2000,
			.first_count = b->counts->len,
			.verdict = in.verdict,
		};

		if (verdict_is_valid(in.verdict)) {
			s.length_ns = (in.net_ns ? in.net_ns : 100000) + FIXTURE_PROBE_NS;
			g_array_append_vals(b->counts, in.counts,
					    ARRAY_AT(b->groups, struct batch_group, 0)->n_counters);
		}
		g_array_append_val(b->samples, s);
	}
}

struct store *fixture_sqlite_store(void)
{
	struct store *store;
	struct error err;

	assert_int_equal(store_open_sqlite(NULL, &store, &err), 0);
	return store;
}

bool fixture_is_clickhouse(void)
{
	return g_getenv("SACCADE_TEST_STORE") != NULL;
}

struct store *fixture_join_store(const char *name)
{
	if (!fixture_is_clickhouse())
		return fixture_open_store(name);

	g_auto(GStrv) urls = g_strsplit(g_getenv("SACCADE_TEST_STORE"), " ", -1);
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	const struct param usual[] = { { "insert-every", "0s" },
				       { "store-credentials",
					 g_getenv("SACCADE_TEST_CREDENTIALS") } };
	AUTO_CH_OPTIONS struct ch_options options = { 0 };
	struct store *store = NULL;
	struct error err;

	g_array_append_vals(params, usual, G_N_ELEMENTS(usual));
	for (char **url = urls; *url; url++)
		g_array_append_vals(params, &(struct param){ "store", *url }, 1);
	assert_int_equal(ch_options_read(params, &options, &err), 0);
	options.insert_ns = 0;
	g_free(options.database);
	options.database = g_strdup_printf("test_%d_%s", getpid(), name);
	if (store_open_clickhouse(&options, &store, &err) < 0)
		fail_msg("%s", err.text);
	ch_tend_until(store, INT64_MAX);
	return store;
}

struct store *fixture_empty_store(void)
{
	static int made;
	g_autofree char *name = g_strdup_printf("%d", made++);

	return fixture_is_clickhouse() ? fixture_join_store(name) : fixture_sqlite_store();
}

bool fixture_store(struct store *store, struct batch *b)
{
	struct error err;
	bool duplicate = false;

	assert_int_equal(batch_validate(b, &err), 0);
	if (ingest(store, b, (struct receipt){ 1000, FIXTURE_START_NS }, &duplicate, &err) < 0)
		fail_msg("%s", err.text);
	batch_free(b);
	return duplicate;
}

int fixture_send(struct store *store, struct batch *b, int64_t now_ns, const struct postmark *p)
{
	struct postmark plain = { now_ns };
	struct error err;
	bool duplicate;

	assert_int_equal(batch_validate(b, &err), 0);

	int rc = ingest(store, b, (struct receipt){ 1000, now_ns, p ? p : &plain }, &duplicate,
			&err);
	batch_free(b);
	return rc < 0 ? rc : duplicate;
}

void fixture_tend(struct store *store, struct tending t)
{
	struct error err;
	bool more = true;

	for (int turns = 0; more; turns++, t.elapsed_ns = 0) {
		assert_true(turns < 10000);
		if (store->ops->tend(store, &t, &more, &err) < 0)
			fail_msg("%s", err.text);
	}
}

struct store *fixture_open_store(const char *name)
{
	g_autofree char *path = scratch_path(name);
	struct store *store = NULL;
	struct error err;

	if (store_open_sqlite(path, &store, &err) < 0)
		fail_msg("%s", err.text);
	return store;
}

int64_t fixture_sql(const char *name, const char *query)
{
	g_autofree char *path = scratch_path(name);
	sqlite3_stmt *q;
	sqlite3 *db;

	assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
	assert_int_equal(sqlite3_prepare_v2(db, query, -1, &q, NULL), SQLITE_OK);

	int64_t number = sqlite3_step(q) == SQLITE_ROW ? sqlite3_column_int64(q, 0) : 0;
	assert_int_equal(sqlite3_finalize(q), SQLITE_OK);
	sqlite3_close(db);
	return number;
}

json_t *fixture_ask(struct store *store, const char *query, const char *text, struct error *err)
{
	g_auto(GStrv) pairs = g_strsplit(text, "&", -1);
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	json_t *answer = NULL;

	for (char **pair = pairs; *pair; pair++) {
		char *value = *pair;
		const char *name = strsep(&value, "=");

		g_array_append_vals(params, &(struct param){ name, value }, 1);
	}
	query_run(store, &(struct query){ query, params, FIXTURE_START_NS + HOUR, 0 }, &answer,
		  err);
	return answer;
}

json_t *fixture_answer(struct store *store, const char *query, const char *params)
{
	struct error err;
	json_t *answer = fixture_ask(store, query, params, &err);

	if (!answer)
		fail_msg("%s", err.text);
	return answer;
}

json_t *fixture_report(struct store *store, const char *params)
{
	return fixture_answer(store, "report", params);
}

bool fixture_has(json_t *json, const char *path, const char *key)
{
	return json_object_get(json_at(json, path), key) != NULL;
}

json_t *json_at(json_t *json, const char *path)
{
	g_auto(GStrv) steps = g_strsplit(path, ".", -1);

	for (char **step = steps; *step; step++)
		json = json_is_array(json) ? json_array_get(json, strtoul(*step, NULL, 10))
					   : json_object_get(json, *step);
	if (!json)
		fail_msg("the answer has no %s", path);
	return json;
}

double number_in(json_t *json, const char *path)
{
	assert_true(json_is_number(json_at(json, path)));
	return json_number_value(json_at(json, path));
}

const char *string_in(json_t *json, const char *path)
{
	assert_true(json_is_string(json_at(json, path)));
	return json_string_value(json_at(json, path));
}
