#include "metrics/topdown.h"

#include <string.h>

#include "metrics/cpuid.h"

#define MAX_EVENTS 6

enum {
	FRONTEND,
	BACKEND,
	BAD_SPECULATION,
	RETIRING,
	PARTS
};

static const struct metric_source parts[PARTS] = {
	{ "frontend_bound", .about = "The share of issue slots that the front end left empty" },
	{ "backend_bound", .about = "The share of issue slots that the back end could not take" },
	{ "bad_speculation",
	  .about = "The share of issue slots lost to work that was thrown away" },
	{ "retiring", .about = "The share of issue slots that did useful work" },
};

struct design {
	const char *cpuids[3];
	const char *pmu; /* of the one kind of core that it is, on a hybrid CPU */
	const char *formulas[PARTS];
	struct {
		const char *name, *terms;
	} events[MAX_EVENTS];
};

/*
 * Intel's big cores also have these figures ready-made, but only to 8 bits, and each read resets
 * them. Plain counters are exact over a window.
 */
#define INTEL_SLOTS(formula) "(" formula ") / TOPDOWN.SLOTS"
#define INTEL_BIG(frontend, backend)                                                               \
	{                                                                                          \
		INTEL_SLOTS(frontend), INTEL_SLOTS(backend),                                       \
			"max(1 - " INTEL_SLOTS(frontend " + " backend                              \
							" + UOPS_RETIRED.SLOTS") ", 0)",           \
			INTEL_SLOTS("UOPS_RETIRED.SLOTS")                                          \
	}
#define INTEL_BIG_EVENTS                                                                           \
	{ "TOPDOWN.SLOTS", "r0400" }, { "TOPDOWN.BACKEND_BOUND_SLOTS", "r02a4" },                  \
	{                                                                                          \
		"UOPS_RETIRED.SLOTS", "r02c2"                                                      \
	}

#define PER_SLOT(width, frontend, backend, bad, retiring)                                          \
	{                                                                                          \
		frontend " / (" #width " * cycles)", backend " / (" #width " * cycles)",           \
			bad " / (" #width " * cycles)", retiring " / (" #width " * cycles)"        \
	}
#define INTEL_SMALL(width, bad, frontend_code, backend_code, retiring_code)                        \
	PER_SLOT(width, "TOPDOWN_FE_BOUND.ALL", "TOPDOWN_BE_BOUND.ALL", bad,                       \
		 "TOPDOWN_RETIRING.ALL"),                                                          \
	{                                                                                          \
		{ "TOPDOWN_FE_BOUND.ALL", frontend_code },                                         \
			{ "TOPDOWN_BE_BOUND.ALL", backend_code },                                  \
			{ "TOPDOWN_BAD_SPECULATION.ALL", "r73" },                                  \
			{ "TOPDOWN_RETIRING.ALL", retiring_code },                                 \
	}
/* For this core, Intel takes bad speculation to be what the other three leave. */
#define GRACEMONT                                                                                  \
	INTEL_SMALL(5,                                                                             \
		    "max(5 * cycles - TOPDOWN_FE_BOUND.ALL - TOPDOWN_BE_BOUND.ALL"                 \
		    " - TOPDOWN_RETIRING.ALL, 0)",                                                 \
		    "r71", "r74", "rc2")
#define CRESTMONT INTEL_SMALL(6, "TOPDOWN_BAD_SPECULATION.ALL", "r71", "r74", "r72")
#define SKYMONT INTEL_SMALL(8, "TOPDOWN_BAD_SPECULATION.ALL", "r019c", "r02a4", "r02c2")

/* With SMT, the four leave out the slots that went to the other thread. */
#define ZEN(width)                                                                                 \
	PER_SLOT(width, "de_no_dispatch_per_slot.no_ops_from_frontend",                            \
		 "de_no_dispatch_per_slot.backend_stalls", "(de_src_op_disp.all - ex_ret_ops)",    \
		 "ex_ret_ops"),                                                                    \
	{                                                                                          \
		{ "de_no_dispatch_per_slot.no_ops_from_frontend", "r1000001a0" },                  \
			{ "de_no_dispatch_per_slot.backend_stalls", "r100001ea0" },                \
			{ "de_src_op_disp.all", "r07aa" }, { "ex_ret_ops", "rc1" },                \
	}

/* The stall counters include the cycles after a misprediction, which the last arguments move. */
#define ARM_ISSUED(width, extra) "(1 - (stall_slot" extra ") / (" width " * cycles))"
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of one string */
#define ARM(width, extra, from_frontend, from_backend, to_bad)                                     \
	{ "(stall_slot_frontend" extra ") / (" width " * cycles)" from_frontend,                   \
	  "stall_slot_backend / (" width " * cycles)" from_backend,                                \
	  "(1 - op_retired / op_spec) * " ARM_ISSUED(width, extra) to_bad,                         \
	  "op_retired / op_spec * " ARM_ISSUED(width, extra) },                                    \
	{                                                                                          \
		{ "stall_slot", "r3f" }, { "stall_slot_frontend", "r3e" },                         \
			{ "stall_slot_backend", "r3d" }, { "op_spec", "r3b" },                     \
			{ "op_retired", "r3a" }, { "br_mis_pred", "r10" },                         \
	}
/* NOLINTEND(bugprone-macro-parentheses) */
#define MISPREDICTED(cycles) " " #cycles " * br_mis_pred / cycles"
#define ARM_N2(width, extra)                                                                       \
	ARM(width, extra, " -" MISPREDICTED(1), " -" MISPREDICTED(3), " +" MISPREDICTED(4))

static const struct design designs[] = {
	/* Ice Lake, Tiger Lake, Rocket Lake */
	{ { "GenuineIntel-6-(6[AC]|7[DE]|8[CD]|A7)" },
	  "cpu",
	  INTEL_BIG("IDQ_UOPS_NOT_DELIVERED.CORE - INT_MISC.UOP_DROPPING",
		    "TOPDOWN.BACKEND_BOUND_SLOTS + 5 * INT_MISC.CLEARS_COUNT"),
	  { INTEL_BIG_EVENTS,
	    { "IDQ_UOPS_NOT_DELIVERED.CORE", "r019c" },
	    { "INT_MISC.UOP_DROPPING", "r100d" },
	    { "INT_MISC.CLEARS_COUNT", "r0104010d" } } },
	/* Sapphire, Emerald and Granite Rapids; the big cores of Alder, Raptor and Meteor Lake */
	{ { "GenuineIntel-6-(8F|CF|A[DE]|9[7A]|B[7AF]|A[AC])" },
	  "cpu_core",
	  INTEL_BIG("IDQ_BUBBLES.CORE - INT_MISC.UOP_DROPPING", "TOPDOWN.BACKEND_BOUND_SLOTS"),
	  { INTEL_BIG_EVENTS,
	    { "IDQ_BUBBLES.CORE", "r019c" },
	    { "INT_MISC.UOP_DROPPING", "r10ad" } } },
	/* The big cores of Lunar and Arrow Lake */
	{ { "GenuineIntel-6-(BD|C6)" },
	  "cpu_core",
	  INTEL_BIG("IDQ_BUBBLES.CORE", "TOPDOWN.BACKEND_BOUND_SLOTS"),
	  { INTEL_BIG_EVENTS, { "IDQ_BUBBLES.CORE", "r019c" } } },
	/* The small cores of Alder and Raptor Lake; of Meteor Lake; of Lunar and Arrow Lake */
	{ { "GenuineIntel-6-(9[7A]|B[7AF])" }, "cpu_atom", GRACEMONT },
	{ { "GenuineIntel-6-A[AC]" }, "cpu_atom", CRESTMONT },
	{ { "GenuineIntel-6-(BD|C6)" }, "cpu_atom", SKYMONT },
	/* With only small cores: Alder Lake-N; Sierra Forest and Grand Ridge */
	{ { "GenuineIntel-6-BE" }, "cpu", GRACEMONT },
	{ { "GenuineIntel-6-(AF|B6)" }, "cpu", CRESTMONT },
	/* Zen 4, whose family also has Zen 3; Zen 5 */
	{ { "AuthenticAMD-25-[16-9A][0-9A-F]" }, "cpu", ZEN(6) },
	{ { "AuthenticAMD-26-([0-9A-F]|[1-467][0-9A-F])" }, "cpu", ZEN(8) },
	/* Neoverse V1; N2 from r0p3; the first N2, which count a stall too many each cycle; V2 */
	{ { "0x410fd400" }, NULL, ARM("8", "", " -" MISPREDICTED(4), "", " +" MISPREDICTED(4)) },
	{ { "0x410fd493" }, NULL, ARM_N2("5", "") },
	{ { "0x410fd490" }, NULL, ARM_N2("5", " - cycles") },
	{ { "0x410fd4f0" }, NULL, ARM_N2("8", "") },
	/* Neoverse N3 and V3, by the formulas that Arm's server standard gives for any core */
	{ { "0x410fd8e0", "0x410fd840", "0x410fd830" }, NULL, ARM("#slots", "", "", "", "") },
};

static const struct design *find_design(const char *cpuid, const char *pmu)
{
	for (const struct design *d = designs; d < designs + G_N_ELEMENTS(designs); d++)
		for (size_t i = 0; i < G_N_ELEMENTS(d->cpuids) && d->cpuids[i]; i++)
			if (cpuid_matches(d->cpuids[i], cpuid) && pmu_matches(d->pmu, pmu))
				return d;
	return NULL;
}

void topdown_define(const char *cpuid, const char *pmu, struct library *l, GPtrArray *events)
{
	const struct design *d = find_design(cpuid, pmu);

	for (size_t i = 0; i < PARTS; i++) {
		struct metric_source source = parts[i];

		source.formula = d ? d->formulas[i] : NULL;
		source.groups = TOPDOWN_GROUP;
		source.pmu = pmu;

		struct metric *m = metric_new(&source);
		if (!d)
			m->lack = g_strdup_printf(
				"top-down is built in for Intel from Ice Lake to Lunar Lake, AMD "
				"Zen 4 and 5, and Arm Neoverse from V1 and N2, not for this CPU "
				"(%s); frontend_stall and backend_stall, or a --metrics-file, may "
				"serve",
				cpuid);
		library_add(l, m);
	}
	for (size_t i = 0; d && i < MAX_EVENTS && d->events[i].name; i++)
		g_ptr_array_add(events,
				listed_event_new(d->events[i].name, pmu, d->events[i].terms));
}
