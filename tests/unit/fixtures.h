/* What the unit tests share: cmocka, seeded random numbers, and batches made by hand. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "batch/batch.h"
#include "collector/store/store.h"

#define TEST(name) cmocka_unit_test(name)
#define RUN_TESTS(...)                                                                             \
	int main(void)                                                                             \
	{                                                                                          \
		const struct CMUnitTest tests[] = { __VA_ARGS__ };                                 \
		return cmocka_run_group_tests(tests, NULL, NULL);                                  \
	}

#define assert_near(value, expected, margin) check_near(value, expected, margin, __FILE__, __LINE__)
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
void check_near(double value, double expected, double margin, const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);

double random_normal(GRand *rand);
uint64_t random_poisson(GRand *rand, double mean);

/* A path in a folder that is removed, with all that is in it, at exit. */
char *scratch_path(const char *name);
char *scratch_file(const char *name, const void *data, gssize len);

#define FIXTURE_START_NS (INT64_C(1800000000) * SECOND)
#define FIXTURE_PROBE_NS 10000

/* The stacks of a fixture batch. */
enum {
	IN_MAIN,
	IN_PARSE,       /* main > parse */
	IN_RENDER,      /* main > render */
	IN_PARSE_FAULT, /* main > parse > clear_page, which is the kernel's */
	IN_NAMELESS,    /* main > libz.so+0x1234 */
	IN_KERNEL_THREAD,
};

/* Its label sets. */
enum {
	SERVICE_API,
	SERVICE_DB
};

/* Ten seconds of a host that counts page faults and lacks a PMU, with no samples yet. */
struct batch *fixture_batch(const char *host, uint64_t sequence);

struct fixture_sample {
	uint32_t stack, service;
	enum verdict verdict;
	uint64_t counts[BATCH_MAX_COUNTERS];
	uint32_t thread;
	uint32_t period_us; /* 2000 if left out */
	uint32_t net_ns;    /* 100000 if left out */
};

void fixture_add(struct batch *b, unsigned int times, struct fixture_sample sample);
/*
 * These two give a store of the engine under test: SQLite, or ClickHouse if $SACCADE_TEST_STORE has
 * the URLs of shards. The second opens the same one each time that it is given the same name.
 */
struct store *fixture_empty_store(void);
struct store *fixture_join_store(const char *name);
bool fixture_is_clickhouse(void);
struct store *fixture_sqlite_store(void); /* in memory */
/* Frees the batch. Returns whether it was a duplicate. */
bool fixture_store(struct store *store, struct batch *b);
/* As an upload; frees the batch. Gives 0, DUPLICATE or a negative errno. p may be NULL. */
int fixture_send(struct store *store, struct batch *b, int64_t now_ns, const struct postmark *p);
#define DUPLICATE 1
#define KEEP_ALL ((struct retention){ INT64_MAX, INT64_MAX, INT64_MAX })
/* Until nothing more is due. */
void fixture_tend(struct store *store, struct tending t);
/* SQLite, in the scratch folder; it may exist. */
struct store *fixture_open_store(const char *name);
/* Asks SQLite itself, for what no query shows. */
int64_t fixture_sql(const char *name, const char *query);
/* params is "name=value&..", unescaped. NULL, with err set, if the query fails. */
json_t *fixture_ask(struct store *store, const char *query, const char *params, struct error *err);
/* These fail the test if the query does. */
json_t *fixture_answer(struct store *store, const char *query, const char *params);
json_t *fixture_report(struct store *store, const char *params);
bool fixture_has(json_t *json, const char *path, const char *key);
/* Follows a path such as "rows.0.share". Fails the test if it leads nowhere. */
json_t *json_at(json_t *json, const char *path);
double number_in(json_t *json, const char *path);
const char *string_in(json_t *json, const char *path);
