#include "agent/pmu/catalog.h"
#include "base/units.h"
#include "settings/settings.h"
#include "tests/unit/fixtures.h"

static int load(struct settings *s, const char *text, gssize len, struct error *err)
{
	g_autofree char *path = scratch_file("settings.yaml", text, len);

	settings_init(s);

	g_autoptr(Catalog) catalog = NULL;
	int rc = settings_load(s, path, err);

	if (rc == 0 && s->rules->len + s->env_labels->len)
		rc = settings_check(s, err);
	if (rc == 0)
		rc = catalog_open(s, "", &catalog, err);
	return rc < 0 ? rc : catalog_check(catalog, err);
}

static void assert_means_the_usual(const char *text, gssize len)
{
	AUTO_SETTINGS struct settings s = { 0 };
	struct error err;

	if (load(&s, text, len, &err) < 0)
		fail_msg("%s", err.text);
	assert_near(s.rate, 99, 0);
	assert_int_equal(s.window_ns, 50 * US);
	assert_near(s.budget.amount, 0.005, 1e-12);
	assert_int_equal(s.metrics->len, 2);
	assert_string_equal(g_hash_table_lookup(s.labels, "region"), "eu");
}

static void a_file_means_the_same_however_it_is_saved(void **state)
{
	const char *const files[] = {
		"rate: 99\nwindow: 50us\nbudget: 0.5%\nmetrics: [ipc, l1d_mpki]\nlabel: {region: eu}\n",
		("\xef\xbb\xbf---\r\n# ours\r\nrate: \"99\" # Hz\r\n\r\nwindow: 50 µs\r\nbudget: 0.5 %\r\n"
		 "metrics:\r\n  - ipc\r\n  - l1d_mpki\r\nlabels:\r\n  region: eu"),
		"rate: 99 Hz\nwindow: 0.05\xc2\xa0ms\nbudget: '.5%'\nmetrics: ipc, l1d_mpki\nlabel: [region=eu]\n---\n",
	};
	g_autofree char *marked = g_strconcat("\xef\xbb\xbf", files[0], NULL);
	glong units;
	g_autofree gunichar2 *utf16 = g_utf8_to_utf16(marked, -1, NULL, &units, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		assert_means_the_usual(files[i], -1);
	assert_means_the_usual((const char *)utf16, 2 * units);
}

static void a_wrong_file_gets_its_line_and_cause(void **state)
{
	const char *const cases[][2] = {
		{ "rate: 19\nwindw: 1ms", "line 2: unknown setting 'windw'; did you mean window?" },
		{ "\nwindow: 100", "line 2: window: '100' needs a unit" },
		{ "window: 1parsec", "unknown unit 'parsec'" },
		{ "window: 1h", "out of range; use 10us to 10ms" },
		{ "rate: 1,000", "cannot read '1,000'" },
		{ "rate: 19\nrate: 20", "line 2: 'rate' is set twice" },
		{ "state-dir: a\nstate_dir: b", "line 2: 'state_dir' is set twice" },
		{ "rate: [1, 2]", "a single value" },
		{ "rate:\xc2\xa0 19", "no-break spaces" },
		{ "rate = 19", "like 'rate: 19'" },
		{ "label:\n\tregion: eu", "line 2" },
		{ "label: {service: x}", "sets the label 'service' itself" },
		{ "\nevents: [cycels]",
		  "line 2: events: unknown event 'cycels'; did you mean cycles?" },
		{ "\nmetrics: [ipk]", "line 2: metrics: unknown metric 'ipk'; did you mean ipc?" },
		{ "events: [context-switches]", "no window can count it" },
		{ "collector: localhost:7470", "not a collector's URL" },
		{ "collector: http://a,b", "not a collector's URL" },
		{ "collector: http://a/ http://b/", "several with commas" },
		{ "collector: [http://a, b]", "not a collector's URL" },
		{ "collector: []", "not a collector's URL" },
		{ "listen: localhost", "cannot read the address" },
		{ "rate: 1\n---\nrate: 2", "second document" },
		{ "host: caf\xe9 1", "UTF-8" },
		{ "label: &a [*a]", "a single value" },
		{ "\nexclude: [servce=a]",
		  "line 2: exclude: unknown label 'servce'; did you mean service?" },
		{ "include: [vault]", "write K=V" },
		{ "include: ['service=~(']", "line 1: include: Error while compiling" },
		{ "exclude: service==a", "not one value" },
		{ "exclude: service=a, service=b", "not one value" },
		{ "exclude: [cgroup=system.slice]", "not a cgroup's whole path" },
		{ "exclude: [cgroup=]", "not a cgroup's whole path" },
		{ "exclude: [cgroup!=/a]", "only =" },
		{ "exclude: [cgroup=/sys/fs/cgroup/a]", "where cgroups are mounted" },
		{ "exclude: [cgroup=/a/*]", "wildcard" },
		{ "exclude: [container=redis]", "not a container's ID" },
		{ "exclude: [pod=web-0]", "not a pod's UID" },
		{ "exclude: [process=a-very-long-command]", "write 'a-very-long-com'" },
		{ "env-label: [host=HOSTNAME]", "may not set the label 'host'" },
		{ "env-label: [$TEAM]", "names no variable" },
		{ "env-label: [function=F]", "names a column" },
		{ "env-label: a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q", "the limit is 16" },
		{ "env-label: [team=TEAM]\nlabel: {team: a}", "both label and env-label" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		AUTO_SETTINGS struct settings s = { 0 };
		struct error err;

		assert_int_equal(load(&s, cases[i][0], -1, &err), -EINVAL);
		assert_contains(err.text, cases[i][1]);
	}
}

static void the_event_rate_follows_the_rate_until_it_is_set(void **state)
{
	AUTO_SETTINGS struct settings s = { 0 };
	struct error err;

	assert_int_equal(load(&s, "rate: 99", -1, &err), 0);
	assert_near(settings_event_rate(&s), 99, 0);
	assert_int_equal(settings_set(&s, "event-rate", "0", &err), 0);
	assert_near(settings_event_rate(&s), 0, 0);
	assert_int_equal(settings_set(&s, "event-rate", "20kHz", &err), -EINVAL);
	assert_contains(err.text, "or 0 for none");
	assert_int_equal(settings_set(&s, "rate", "0", &err), -EINVAL);
}

static void flags_win_over_the_file(void **state)
{
	const struct param given[] = { { "rate", "5" },
				       { "metrics", "dtlb_mpki" },
				       { "output", "x" } };
	g_autoptr(GArray) flags = g_array_append_vals(ARRAY_OF(struct param), given, 3);
	AUTO_SETTINGS struct settings s = { 0 };
	struct error err;

	assert_int_equal(load(&s, "rate: 99\nmetrics: [ipc]\ninterval: 1m30s", -1, &err), 0);
	assert_int_equal(settings_apply_flags(&s, flags, &err), 0);
	assert_near(s.rate, 5, 0);
	assert_int_equal(s.interval_ns, 90 * SECOND);
	assert_int_equal(s.metrics->len, 1);
	assert_string_equal(ARRAY_AT(s.metrics, struct mention, 0)->name, "dtlb_mpki");
}

static void rules_and_variables_are_lists_or_mappings(void **state)
{
	const char *const files[] = {
		"exclude: [cgroup=/a/b, team=x]\nenv-label: [team=TEAM]",
		"env_labels: {team: TEAM}\nexclude:\n  cgroup: //a//b/\n  team: x",
		"excludes:\n- cgroup = /a/c/../b\n- team = x\nenv-label: team = TEAM",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		AUTO_SETTINGS struct settings s = { 0 };
		struct error err;

		if (load(&s, files[i], -1, &err) < 0)
			fail_msg("%s", err.text);
		assert_int_equal(s.rules->len, 2);
		assert_string_equal(ARRAY_AT(s.rules, struct rule, 0)->path, "/a/b/");
		assert_string_equal(ARRAY_AT(s.rules, struct rule, 1)->test.value, "x");
		assert_string_equal(ARRAY_AT(s.env_labels, struct env_label, 0)->label, "team");
		assert_string_equal(ARRAY_AT(s.env_labels, struct env_label, 0)->variable, "TEAM");
	}
}

static void a_window_must_fit_its_period(void **state)
{
	AUTO_SETTINGS struct settings s = { 0 };
	struct error err;

	assert_int_equal(load(&s, "rate: 499\nwindow: 2ms", -1, &err), 0);
	assert_int_equal(settings_check(&s, &err), -EINVAL);
	assert_contains(err.text, "at most 1.4ms");
}

static void times_are_ages_dates_or_rfc_3339(void **state)
{
	const char *const cases[][2] = {
		{ "now", "2027-01-15T08:00:00Z" },
		{ "15m", "2027-01-15T07:45:00Z" },
		{ "2027-01-02", "2027-01-01T22:00:00Z" },
		{ "2027-01-02 10:30", "2027-01-02T08:30:00Z" },
		{ "2027-01-02T10:30:05.25-01:00", "2027-01-02T11:30:05.250000Z" },
	};
	struct error err;
	int64_t ns;

	g_setenv("TZ", "EET-2", TRUE);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_int_equal(parse_time(cases[i][0], FIXTURE_START_NS, &ns, &err), 0);
		assert_string_equal(format_time(ns).text, cases[i][1]);
	}
	assert_int_equal(parse_time("01/02/2027", FIXTURE_START_NS, &ns, &err), -EINVAL);
	assert_int_equal(parse_time("2027-02-30", FIXTURE_START_NS, &ns, &err), -EINVAL);
	assert_int_equal(parse_time("9999-01-01", FIXTURE_START_NS, &ns, &err), -EINVAL);
}

RUN_TESTS(TEST(a_file_means_the_same_however_it_is_saved),
	  TEST(a_wrong_file_gets_its_line_and_cause), TEST(flags_win_over_the_file),
	  TEST(the_event_rate_follows_the_rate_until_it_is_set),
	  TEST(rules_and_variables_are_lists_or_mappings), TEST(a_window_must_fit_its_period),
	  TEST(times_are_ages_dates_or_rfc_3339))
