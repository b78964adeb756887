/* Events, top-down and schedules, on made-up copies of sysfs. */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "agent/pmu/schedule.h"
#include "base/text.h"
#include "tests/unit/fixtures.h"

#define CPUS "sys/devices/system/cpu/"
#define SAPPHIRE_RAPIDS 0x8f
#define ALDER_LAKE 0x97
#define RAW PERF_TYPE_RAW
#define OTHER_TYPE 10

typedef struct machine {
	char *name;
	struct settings settings;
	struct catalog *catalog;
} Machine;

static void machine_free(struct machine *m)
{
	catalog_free(m->catalog);
	settings_clear(&m->settings);
	g_free(m->name);
	g_free(m);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Machine, machine_free)

/* Writes "PATH<TEXT", or several with semicolons between them, below a folder. */
G_GNUC_PRINTF(3, 4) static void put(struct machine *m, const char *folder, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_autofree char *all = g_strdup_vprintf(fmt, args);
	va_end(args);

	g_auto(GStrv) files = g_strsplit(all, ";", -1);
	for (char **file = files; *file; file++) {
		char *text = *file;
		g_autofree char *path = g_build_filename(m->name, folder, strsep(&text, "<"), NULL);
		g_autofree char *line = g_strconcat(text, "\n", NULL);

		g_free(scratch_file(path, line, -1));
	}
}

static struct machine *bare_machine(void)
{
	static int made;
	struct machine *m = g_new0(struct machine, 1);

	m->name = g_strdup_printf("machine%d", made++);
	settings_init(&m->settings);
	put(m, CPUS, "online<0-3;present<0-3");
	return m;
}

static struct machine *x86(const char *vendor, int family, int model)
{
	struct machine *m = bare_machine();

	put(m, "proc",
	    "cpuinfo<processor\t: 0\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\n"
	    "model name\t: Made up\nstepping\t: 11\nmicrocode\t: 0x1",
	    vendor, family, model);
	return m;
}

static void add_intel_pmu(struct machine *m, const char *pmu, int type)
{
	g_autofree char *folder = g_build_filename(PMU_DEVICES, pmu, NULL);

	put(m, folder,
	    "type<%d;format/event<config:0-7;format/umask<config:8-15,40-47;format/edge<config:18;"
	    "format/any<config:21;format/inv<config:23;format/cmask<config:24-31;"
	    "format/offcore_rsp<config1:0-63;format/ldlat<config1:0-15;"
	    "events/topdown-retiring<event=0x00,umask=0x80;events/mem-loads<event=0xcd,umask=0x1,ldlat=3;"
	    "events/quads<event=0x3c;events/quads.scale<4",
	    type);
}

static struct machine *intel(int model)
{
	struct machine *m = x86("GenuineIntel", 6, model);

	add_intel_pmu(m, "cpu", RAW);
	put(m, PMU_DEVICES, "uncore_cha_0/type<20;uncore_cha_0/cpumask<0;power/type<21");
	return m;
}

static struct machine *hybrid(int model)
{
	struct machine *m = x86("GenuineIntel", 6, model);

	add_intel_pmu(m, "cpu_core", RAW);
	add_intel_pmu(m, "cpu_atom", OTHER_TYPE);
	put(m, PMU_DEVICES, "cpu_core/cpus<0-1,8;cpu_atom/cpus<2-3,16");
	return m;
}

static struct machine *amd(int family, int model)
{
	struct machine *m = x86("AuthenticAMD", family, model);

	put(m, PMU_DEVICES "/cpu", "type<4;format/event<config:0-7,32-35;format/umask<config:8-15");
	return m;
}

/* Its first CPU is offline, and so does not say what it is. */
static struct machine *arm(unsigned int midr)
{
	struct machine *m = bare_machine();

	put(m, CPUS, "online<1-3;cpu1/regs/identification/midr_el1<0x%016x", midr);
	put(m, PMU_DEVICES "/armv8_pmuv3_0",
	    "type<10;cpus<0-3;caps/slots<0x0000000a;format/event<config:0-15;format/long<config1:0;"
	    "events/cpu_cycles<event=0x0011;events/br_mis_pred<event=0x0010;"
	    "events/op_retired<event=0x003a;events/op_spec<event=0x003b;"
	    "events/stall_slot_backend<event=0x003d;events/stall_slot_frontend<event=0x003e;"
	    "events/stall_slot<event=0x003f");
	return m;
}

static void set(struct machine *m, const char *name, const char *value)
{
	struct error err;

	if (settings_set(&m->settings, name, value, &err) < 0)
		fail_msg("%s", err.text);
}

/* The JSON has single quotes, for legibility. */
static char *json_file(const char *name, const char *json)
{
	g_autofree char *text = g_strdelimit(g_strdup(json), "'", '"');

	return scratch_file(name, text, -1);
}

static void set_file(struct machine *m, const char *name, const char *json)
{
	g_autofree char *path = json_file("list.json", json);

	set(m, name, path);
}

static struct catalog *catalog_of(struct machine *m)
{
	g_autofree char *root = scratch_path(m->name);
	struct error err;

	if (!m->catalog && catalog_open(&m->settings, root, &m->catalog, &err) < 0)
		fail_msg("%s", err.text);
	return m->catalog;
}

static const struct core_type *type_of(struct machine *m, guint type)
{
	return catalog_of(m)->types->pdata[type];
}

/* Each case is a spelling, and part of "NAME = TYPE:CONFIG:CONFIG1 MODES." or of the error. */
static void check_events(struct machine *m, guint type, const char *const (*cases)[2], size_t n)
{
	for (size_t i = 0; i < n; i++) {
		const struct event *e;
		struct error err;

		if (resolver_find(catalog_of(m)->resolvers->pdata[type], cases[i][0], &e, &err) ==
		    0)
			error_format(&err, "%s = %u:%" PRIx64 ":%" PRIx64 " %s%s%s.", e->name,
				     e->type, e->config[0], e->config[1],
				     e->exclude_user ? "" : "u", e->exclude_kernel ? "" : "k",
				     e->needs_slots ? " slots" : "");
		assert_contains(err.text, cases[i][1]);
	}
}

#define assert_events(m, type, ...)                                                                \
	do {                                                                                       \
		static const char *const cases[][2] = { __VA_ARGS__ };                             \
		check_events(m, type, cases, G_N_ELEMENTS(cases));                                 \
	} while (0)

static void perfs_spellings_give_the_kernels_numbers(void **state)
{
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);

	assert_string_equal(type_of(m, 0)->cpuid, "GenuineIntel-6-8F-B");
	assert_events(
		m, 0, { "CPU-Cycles", "cycles = 0:0:0 uk." },
		{ "instructions:U", "unknown modifier 'U'" },
		{ "instructions:u", "instructions:u = 0:1:0 u." },
		{ "branches:kpp", "branches:k = 0:4:0 k." }, { "cycles:uk", "cycles = 0:0:0 uk." },
		{ "dTLB-store-misses", "3:10103:0 uk." }, { "faults", "page-faults = 1:2:0 uk." },
		{ "r1a8", "r1a8 = 4:1a8:0 uk." }, { "r0x1A9:k", "4:1a9:0 k." },
		{ "cpu/event=0xa3,umask=20,cmask=0x14,inv/", "4:148014a3:0 uk." },
		{ "cpu/event=0x3c, period=1000/u", "4:3c:0 u." }, { "cpu/r412e/:k", "4:412e:0 k." },
		{ "cpu/config=0x1b7,config1=0x10001/", "4:1b7:10001 uk." },
		{ "cpu/mem-loads,ldlat=30/", "4:1cd:1e uk." }, { "cpu/instructions/", "0:1:0 uk." },
		{ "topdown-retiring", "4:8000:0 uk slots." },
		{ "cpu/event=0x24,name='L2.ALL'/", "L2.ALL = 4:24:0 uk." });
}

static void a_wrong_event_gets_its_cause_and_the_nearest_names(void **state)
{
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);

	assert_events(m, 0, { "cach-misses", "did you mean cache-misses?" },
		      { "mem-lods", "did you mean mem-loads?" },
		      { "cpu/event=1,umsk=2/", "no term 'umsk'; did you mean umask?" },
		      { "cpu/event=0x100/", "too large for event" },
		      { "cpu/event=3c/", "cannot read" }, { "cpu/event=-1/", "cannot read" },
		      { "cpu/event=1", "cannot read" }, { "cpu//", "cannot read" },
		      { "cpuu/event=1/", "no PMU 'cpuu'" },
		      { "cpu_atom/event=1/", "counts only on cpu_atom" },
		      { "cpu/event=1,name=cycles/", "cannot be named 'cycles'" },
		      { "cpu/event=1,name=duration_time/", "cannot be named" },
		      { "cpu/event=1,name=x/", "x = 4:1:0" },
		      { "cpu/event=2,name=x/", "two different events are named x" },
		      { "L1D.REPLACEMENT:R", "is not a counter" },
		      { "UNC_M_CAS_COUNT.RD", "cannot belong to a function" },
		      { "cha/event=0x35/", "cannot belong to a function" },
		      { "power/energy-pkg/", "cannot belong to a function" },
		      { "msr/tsc/", "cannot belong to a function" });
}

/* main() makes libpfm4 take this CPU for a Sapphire Rapids. */
static void libpfm4_names_work_but_not_its_wrong_numbers(void **state)
{
#ifndef __x86_64__
	print_message("needs libpfm4's tables for x86\n");
	skip();
#endif
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);
	g_autoptr(Machine) two = hybrid(ALDER_LAKE);

	assert_events(m, 0, { "L1D.REPLACEMENT", "L1D.REPLACEMENT = 4:151:0 uk." },
		      { "L1D.REPLACMENT", "did you mean L1D.REPLACEMENT?" },
		      { "l1d.replacement", "L1D.REPLACEMENT = " },
		      { "L1D:REPLACEMENT:c=2:u", "4:2000151:0 u." },
		      { "cpu/L1D.REPLACEMENT,cmask=1,edge/k", "4:1040151:0 k." },
		      { "INST_RETIRED.ANY", "4:c0:0 uk." },
		      { "CPU_CLK_UNHALTED.THREAD:k", "4:3c:0 k." },
		      { "CPU_CLK_UNHALTED.REF_TSC", "4:300:0 uk." },
		      { "TOPDOWN.BACKEND_BOUND_SLOTS", "4:2a4:0 uk." },
		      { "CPU_CLK_UNHALTED:THREAD", "is doubtful; use --events-file" });
	assert_events(two, 0, { "L1D.REPLACEMENT", "does not know L1D.REPLACEMENT for cpu_atom" });
}

static void a_list_of_events_gives_the_kernels_numbers(void **state)
{
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);

	set_file(
		m, "events-file",
		"{'Header': {}, 'Events': ["
		"{'EventName': 'A.STALLS', 'EventCode': '0xA3', 'UMask': '0x04', 'CounterMask': '12',"
		" 'Invert': '1', 'EdgeDetect': '0', 'MSRIndex': '0x00', 'MSRValue': '0'},"
		"{'EventName': 'A.TYPED', 'eventcode': 36, 'Umask': ' 0X3F ', 'Invert': true},"
		"{'EventName': 'A.WIDE', 'EventCode': '0xc4', 'UMask': '0x01', 'UMaskExt': '0x02'},"
		"{'EventName': 'A.OFFCORE', 'EventCode': '0x2A,0x2B', 'UMask': '0x1',"
		" 'MSRIndex': '0x1a6, 0x1a7', 'MSRValue': '0x3FBFC00001'},"
		"{'EventName': 'A.SLOW', 'EventCode': '0xcd', 'MSRIndex': '0x3F6', 'MSRValue': '0x80'},"
		"{'EventName': 'A.FRONT', 'EventCode': '0xc6', 'MSRIndex': '0x3F7', 'MSRValue': '0x11'},"
		"{'EventName': 'INST_RETIRED.ANY'}, {'EventName': 'INST_RETIRED.PREC_DIST', 'UMask': '1'},"
		"{'EventName': 'CPU_CLK_UNHALTED.THREAD_ANY', 'UMask': '0x2', 'AnyThread': '1'},"
		"{'EventName': 'TOPDOWN_FE_BOUND.ALL', 'UMask': '0x6'},"
		"{'EventName': 'L1D.REPLACEMENT', 'EventCode': '0x77'},"
		"{'EventName': 'LLC.LOOKUP', 'EventCode': '0x34', 'Unit': 'CHA'}]}");
	assert_events(
		m, 0, { "a.stalls:u", "4:c8004a3:0 u." }, { "A.TYPED", "4:803f24:0 uk." },
		{ "A.WIDE", "4:200000001c4:0 uk." }, { "A.OFFCORE", "4:12a:3fbfc00001 uk." },
		{ "A.SLOW", "4:cd:80 uk." }, { "A.FRONT", "no term 'frontend'" },
		{ "cpu/A.STALLS,cmask=1/", "4:18004a3:0 uk." },
		{ "INST_RETIRED.ANY", "4:c0:0 uk." }, { "INST_RETIRED.PREC_DIST", "4:100:0 uk." },
		{ "CPU_CLK_UNHALTED.THREAD_ANY", "4:20003c:0 uk." },
		{ "TOPDOWN_FE_BOUND.ALL", "4:19c:0 uk." }, { "L1D.REPLACEMENT", "4:77:0 uk." },
		{ "LLC.LOOKUP", "cannot belong to a function" },
		{ "A.STALL", "did you mean A.STALLS?" });
}

static void amds_events_have_a_split_field_and_a_real_event_zero(void **state)
{
	g_autoptr(Machine) m = amd(25, 0x11);

	set_file(m, "events-file",
		 "[{'EventName': 'pipe0', 'EventCode': '0x00', 'UMask': '0x01'},"
		 " {'EventName': 'pipe1', 'EventCode': '0x00', 'UMask': '0x02'},"
		 " {'EventName': 'high', 'EventCode': '0x28f', 'UMask': '0x07'}]");
	assert_events(m, 0, { "cpu/event=0x1a0,umask=0x1e/", "4:100001ea0:0 uk." },
		      { "cpu/event=0x1000/", "too large" }, { "high", "4:20000078f:0 uk." },
		      { "pipe0", "4:100:0 uk." }, { "pipe1", "4:200:0 uk." },
		      { "r8000", "4:8000:0 uk." });
}

static void each_kind_of_core_has_its_own_events(void **state)
{
	g_autoptr(Machine) m = hybrid(ALDER_LAKE);

	set_file(m, "events-file",
		 "[{'EventName': 'BOTH', 'EventCode': '0x11', 'Unit': 'cpu_atom'},"
		 " {'EventName': 'BOTH', 'EventCode': '0x22', 'Unit': 'cpu_core'},"
		 " {'EventName': 'BIG', 'EventCode': '0x33', 'Unit': 'cpu_core'}]");
	assert_events(m, 0, { "BOTH", "10:11:0 uk." }, { "BIG", "BIG counts only on cpu_core" },
		      { "cpu_atom/event=5/", "10:5:0 uk." },
		      { "cpu_core/event=5/", "only on cpu_core" });
	assert_events(m, 1, { "BOTH", "4:22:0 uk." }, { "cpu_core/BIG/u", "4:33:0 u." });
	assert_true(type_of(m, 0)->hybrid);
	assert_string_equal(type_of(m, core_type_of(m->catalog->types, 16))->pmu, "cpu_atom");
	assert_string_equal(type_of(m, core_type_of(m->catalog->types, 8))->pmu, "cpu_core");
	put(m, PMU_DEVICES, "cpu_core/cpus<0-1,8-9");
	assert_string_equal(type_of(m, core_type_of(m->catalog->types, 9))->pmu, "cpu_core");
}

static void arm_refuses_a_common_event_that_it_would_not_count(void **state)
{
	g_autoptr(Machine) m = arm(0x410fd493);

	assert_string_equal(type_of(m, 0)->cpuid, "0x410fd493");
	assert_events(m, 0, { "CPU_CYCLES", "10:11:0 uk." }, { "r10", "10:10:0 uk." },
		      { "armv8_pmuv3/event=0x4005,long/", "10:4005:1 uk." },
		      { "r40", "10:40:0 uk." }, { "r17", NOT_COUNTED });
}

static void without_a_pmu_only_software_events_count(void **state)
{
	g_autoptr(Machine) m = x86("GenuineIntel", 6, SAPPHIRE_RAPIDS);

	assert_events(m, 0, { "minor-faults:u", "1:5:0 u." }, { "cycles", NO_PMU },
		      { "r3c", NO_PMU }, { "cpu/event=1/", NO_PMU }, { "INST_RETIRED.ANY", NO_PMU },
		      { "topdown-retiring", NO_PMU });
}

static void literals_count_sparse_and_offline_cpus(void **state)
{
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);
	const struct core_type *t = type_of(m, 0);

	put(m, CPUS,
	    "present<0-3,64-67;online<1,64-65;"
	    "cpu1/topology/core_cpus_list<1;cpu1/topology/package_cpus_list<1;"
	    "cpu64/topology/core_cpus_list<64-65;cpu64/topology/package_cpus_list<64-65;"
	    "cpu65/topology/core_cpus_list<64-65;cpu65/topology/package_cpus_list<64-65");
	assert_near(core_type_literal(t, "#num_cpus"), 8, 0);
	assert_near(core_type_literal(t, "#num_cpus_online"), 3, 0);
	assert_near(core_type_literal(t, "#num_cores"), 2, 0);
	assert_near(core_type_literal(t, "#num_packages"), 2, 0);
	assert_near(core_type_literal(t, "#smt_on"), 1, 0);
	assert_near(core_type_literal(t, "#core_wide"), 0, 0);
	assert_near(core_type_literal(t, "#has_pmem"), 0, 0);
	assert_true(isnan(core_type_literal(t, "#num_dies")));
	assert_true(isnan(core_type_literal(t, "#slots")));
	put(m, CPUS, "online<1,64");
	assert_near(core_type_literal(t, "#smt_on"), 0, 0);
	assert_near(core_type_literal(t, "#core_wide"), 1, 0);
}

static void a_folder_may_hold_other_lists_and_intels_odd_names(void **state)
{
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);
	g_autofree char *folder = scratch_path("model");

	g_free(json_file("model/counter.json", "[{'Unit': 'core', 'CountersNumFixed': '4'}]"));
	g_free(json_file("model/metricgroups.json", "{'Mem': 'About memory'}"));
	g_free(json_file(
		"model/mixed.json",
		"[{'EventName': 'A.B', 'EventCode': '1'}, {'ArchStdEvent': 'CPU_CYCLES'},"
		" {'MetricName': 'a;b _%_cycles', 'MetricExpr': 'A.B', 'MetricGroup': 'x; Mem'}]"));
	set(m, "metrics-file", folder);
	set(m, "events-file", folder);
	set(m, "metrics", "mem");
	assert_int_equal(m->settings.listed_events->len, 1);
	assert_int_equal(catalog_of(m)->chosen->len, 1);
	assert_string_equal(m->catalog->chosen->pdata[0], "a;b _%_cycles");
	assert_null(library_find(m->catalog->library, "a;b _%_cycles", "cpu")->mistake);
}

static void a_wrong_list_gets_its_entry_and_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "[{'EventName': 'A', 'EventCode': '3c'}]",
		  "entry 1: A: its EventCode is not a number" },
		{ "[{'EventName': 'A', 'EventCode': -1}]", "EventCode is not a number" },
		{ "[{'EventName': 'A', 'EventCode': '0x10000000000000000'}]", "is not a number" },
		{ "[{'EventName': 'A', 'EventCode': 1, 'UMask': [1]}]", "UMask is not a number" },
		{ "[{'EventName': 'A', 'Code': '1'}]", "A has no EventCode" },
		{ "[{'EventName': 'A', 'EventCode': 1}, {'Name': 'B'}]",
		  "entry 2: it has no EventName" },
		{ "[{'Name': 'B'}]", "has no events; expected perf's JSON" },
		{ "[{'EventName': 'A',\n}]", "line 2, column 1" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(Machine) m = bare_machine();
		g_autofree char *path = json_file("list.json", cases[i][0]);
		struct error err;

		assert_int_equal(settings_set(&m->settings, "events-file", path, &err), -EINVAL);
		assert_contains(err.text, path);
		assert_contains(err.text, cases[i][1]);
	}
}

/* A PMU with this many counters, of which only one takes raw events 1 and 2. It lacks event 3. */
struct mock_pmu {
	struct fit fit;
	guint counters;
};

static int mock_test(const struct fit *fit, const GPtrArray *events, struct error *err)
{
	guint used = 0, picky = 0;

	for (guint i = 0; i < events->len; i++) {
		const struct event *e = events->pdata[i];

		if (e->type == RAW && e->config[0] == 3)
			return error_set(err, -ENOTSUP, NOT_COUNTED);
		used += e->type != PERF_TYPE_SOFTWARE;
		picky += e->type == RAW && e->config[0] < 3;
	}
	return used > ((const struct mock_pmu *)fit)->counters || picky > 1
		       ? error_set(err, -ENOSPC, "too few counters")
		       : 0;
}

static struct schedule *schedule_on(struct machine *m, guint type, guint counters)
{
	struct mock_pmu pmu = { { mock_test, .triggers = 1 }, counters };
	struct catalog *c = catalog_of(m);

	return schedule_make(c, type, c->chosen, &pmu.fit);
}

static const struct event *find_in(const GPtrArray *group, const char *name)
{
	for (guint i = 0; i < group->len; i++)
		if (strcmp(((const struct event *)group->pdata[i])->name, name) == 0)
			return group->pdata[i];
	return NULL;
}

/* The counts of 1,000 cycles, by the events' numbers, as "NUMBER=COUNT,..". */
static double count_of(const struct event *e, const char *counts)
{
	g_auto(GStrv) pairs = text_list(counts);

	if (e->type == PERF_TYPE_HARDWARE && e->config[0] == PERF_COUNT_HW_CPU_CYCLES)
		return 1000;
	for (char **pair = pairs; *pair; pair++) {
		char *end;

		if (g_ascii_strtoull(*pair, &end, 16) == e->config[0])
			return g_ascii_strtod(end + 1, NULL);
	}
	fail_msg("%s is %" PRIx64 ", which is not among %s", e->name, e->config[0], counts);
	return NAN;
}

/* Takes the machine. Its slots are 20% front end, 40% back end, 10% wasted and 30% retired. */
static void assert_topdown(struct machine *owned, guint type, const char *counts)
{
	static const double shares[] = { 0.2, 0.4, 0.1, 0.3 };
	g_autoptr(Machine) m = owned;

	set(m, "metrics", "topdown");

	g_autoptr(Schedule) s = schedule_on(m, type, 7);
	g_autoptr(GPtrArray) events = schedule_events(s);

	assert_int_equal(s->bindings->len, G_N_ELEMENTS(shares));
	for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
		const struct binding *b = s->bindings->pdata[i];
		g_autoptr(Formula) f = NULL;
		double values[GROUP_MAX_EVENTS];
		struct error err;

		if (!b->text)
			fail_msg("%s", b->reason);
		assert_int_equal(formula_parse(b->text, &f, &err), 0);
		for (guint n = 0; n < f->names->len; n++)
			values[n] = count_of(find_in(events, f->names->pdata[n]), counts);
		assert_near(formula_evaluate(f, values).value, shares[i], 1e-9);
	}
}

static void topdown_gives_the_four_shares_on_intel(void **state)
{
	const char *golden_cove = "400=6000,19c=1260,10ad=60,2a4=2400,2c2=1800";
	const char *gracemont = "71=1000,74=2000,c2=1500";
	const char *crestmont = "71=1200,74=2400,73=600,72=1800";

	assert_topdown(intel(0x6a), 0, "400=5000,19c=1050,100d=50,2a4=1950,104010d=10,2c2=1500");
	assert_topdown(intel(SAPPHIRE_RAPIDS), 0, golden_cove);
	assert_topdown(intel(0xad), 0, golden_cove);
	assert_topdown(hybrid(ALDER_LAKE), 1, golden_cove);
	assert_topdown(hybrid(ALDER_LAKE), 0, gracemont);
	assert_topdown(intel(0xbe), 0, gracemont);
	assert_topdown(hybrid(0xaa), 0, crestmont);
	assert_topdown(intel(0xaf), 0, crestmont);
	assert_topdown(hybrid(0xbd), 1, "400=8000,19c=1600,2a4=3200,2c2=2400");
	assert_topdown(hybrid(0xbd), 0, "19c=1600,2a4=3200,73=800,2c2=2400");
}

static void topdown_gives_the_four_shares_on_amd_and_arm(void **state)
{
	const char *zen4 = "1000001a0=1200,100001ea0=2400,7aa=2400,c1=1800";

	assert_topdown(amd(25, 0x11), 0, zen4);
	assert_topdown(amd(25, 0x90), 0, zen4);
	assert_topdown(amd(25, 0xa0), 0, zen4);
	assert_topdown(amd(26, 0x02), 0, "1000001a0=1600,100001ea0=3200,7aa=3200,c1=2400");
	assert_topdown(arm(0x411fd401), 0, "3e=1920,3d=3200,3f=5120,3b=3600,3a=3000,10=10");
	assert_topdown(arm(0x410fd493), 0, "3e=1050,3d=2150,3f=3200,3b=1800,3a=1500,10=10");
	assert_topdown(arm(0x410fd490), 0, "3e=2050,3d=2150,3f=4200,3b=1800,3a=1500,10=10");
	assert_topdown(arm(0x410fd4f1), 0, "3e=1680,3d=3440,3f=5120,3b=2880,3a=2400,10=10");
	assert_topdown(arm(0x410fd841), 0, "3e=2000,3d=4000,3f=6000,3b=4000,3a=3000");
}

static void topdown_is_refused_on_older_cores(void **state)
{
	struct machine *older[] = { intel(0x55), amd(25, 0x01), amd(25, 0x50), arm(0x413fd0c1) };

	for (size_t i = 0; i < G_N_ELEMENTS(older); i++) {
		g_autoptr(Machine) m = older[i];

		set(m, "metrics", "retiring");

		g_autoptr(Schedule) s = schedule_on(m, 0, 7);
		assert_contains(((struct binding *)s->bindings->pdata[0])->reason,
				type_of(m, 0)->cpuid);
	}
}

static void a_users_names_do_not_change_the_built_in_topdown(void **state)
{
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);

	set(m, "formula", "retiring=100 * r77");
	set(m, "metrics", "bad_speculation");

	g_autoptr(Schedule) s = schedule_on(m, 0, 7);
	g_autoptr(GPtrArray) events = schedule_events(s);

	assert_non_null(find_in(events, "UOPS_RETIRED.SLOTS"));
	assert_null(find_in(events, "r77"));
}

static void a_formula_uses_the_kernels_scale_and_the_users_name(void **state)
{
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);

	set(m, "events", "cpu/event=0x24,name=mine/");
	set(m, "formula", "x=mine / quads");
	set(m, "metrics", "x");

	g_autoptr(Schedule) s = schedule_on(m, 0, 4);
	assert_string_equal(((struct binding *)s->bindings->pdata[0])->text, "mine / (quads * 4)");
}

/* Defines m<number> as a sum of raw events, and returns them as a mask. */
static unsigned int define_sum(struct machine *m, GRand *rand, int number)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree char *name = g_strdup_printf("m%d", number);
	unsigned int mask = 0;

	g_string_printf(text, "%s=page-faults / cycles", name);
	for (int n = g_rand_int_range(rand, 0, 7); n > 0; n--) {
		int event = g_rand_int_range(rand, 1, 24);

		g_string_append_printf(text, " + r%x", event);
		mask |= 1U << event;
	}
	set(m, "formula", text->str);
	set(m, "metrics", name);
	return mask;
}

static bool has_group_for(const struct schedule *s, unsigned int mask)
{
	for (guint g = 0; g < s->groups->len; g++) {
		const GPtrArray *group = s->groups->pdata[g];
		unsigned int has = 0;

		for (guint i = 2; i < group->len; i++)
			has |= 1U << ((const struct event *)group->pdata[i])->config[0];
		if ((has & mask) == mask)
			return true;
	}
	return false;
}

static void check_random_schedule(struct machine *m, GRand *rand, guint counters)
{
	unsigned int masks[12];
	struct mock_pmu pmu = { .counters = counters };
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(masks); i++)
		masks[i] = define_sum(m, rand, (int)i);
	set(m, "events", "r1e,r3");

	g_autoptr(Schedule) s = schedule_on(m, 0, counters);
	for (guint g = 0; g < s->groups->len; g++) {
		const GPtrArray *group = s->groups->pdata[g];

		assert_int_equal(mock_test(&pmu.fit, group, &err), 0);
		assert_in_range(group->len, 3, GROUP_MAX_EVENTS);
		assert_ptr_equal(group->pdata[0], find_in(group, "cycles"));
		assert_ptr_equal(group->pdata[1], find_in(group, "page-faults"));
	}
	for (size_t i = 0; i < G_N_ELEMENTS(masks); i++) {
		const struct binding *b = s->bindings->pdata[i];
		bool lacks = masks[i] & 1U << 3;
		bool fits = (guint)__builtin_popcount(masks[i]) < counters && (masks[i] & 6) != 6;

		if (fits && !lacks)
			assert_true(b->text && has_group_for(s, masks[i]));
		else
			assert_contains(b->reason, lacks ? "r3: " NOT_COUNTED : "counted together");
	}
	assert_true(has_group_for(s, 1U << 0x1e));
	assert_string_equal(schedule_why_not(s, "r3"), NOT_COUNTED);
}

static void each_metric_is_whole_in_a_group_that_fits_or_has_a_reason(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);

	for (guint trial = 0; trial < 150; trial++) {
		check_random_schedule(m, rand, 2 + trial % 15);
		catalog_free(g_steal_pointer(&m->catalog));
		settings_clear(&m->settings);
		settings_init(&m->settings);
	}
}

static void what_passes_the_limit_of_groups_gets_a_reason(void **state)
{
	g_autoptr(Machine) m = intel(SAPPHIRE_RAPIDS);

	set(m, "metrics", "faults_per_ms");
	for (int i = 0; i <= SCHEDULE_MAX_GROUPS; i++) {
		g_autofree char *name = g_strdup_printf("r%d", 100 + i);

		set(m, "events", name);
	}

	g_autoptr(Schedule) s = schedule_on(m, 0, 2);
	assert_int_equal(s->groups->len, SCHEDULE_MAX_GROUPS);
	assert_int_equal(s->missing->len, 1);
	assert_contains(schedule_why_not(s, "r164"), "limit is 64 groups");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(perfs_spellings_give_the_kernels_numbers),
		TEST(a_wrong_event_gets_its_cause_and_the_nearest_names),
		TEST(libpfm4_names_work_but_not_its_wrong_numbers),
		TEST(a_list_of_events_gives_the_kernels_numbers),
		TEST(amds_events_have_a_split_field_and_a_real_event_zero),
		TEST(each_kind_of_core_has_its_own_events),
		TEST(arm_refuses_a_common_event_that_it_would_not_count),
		TEST(without_a_pmu_only_software_events_count),
		TEST(literals_count_sparse_and_offline_cpus),
		TEST(a_folder_may_hold_other_lists_and_intels_odd_names),
		TEST(a_wrong_list_gets_its_entry_and_cause),
		TEST(topdown_gives_the_four_shares_on_intel),
		TEST(topdown_gives_the_four_shares_on_amd_and_arm),
		TEST(topdown_is_refused_on_older_cores),
		TEST(a_users_names_do_not_change_the_built_in_topdown),
		TEST(a_formula_uses_the_kernels_scale_and_the_users_name),
		TEST(each_metric_is_whole_in_a_group_that_fits_or_has_a_reason),
		TEST(what_passes_the_limit_of_groups_gets_a_reason),
	};

	g_setenv("LIBPFM_FORCE_PMU", "spr", TRUE);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
