#include "agent/pmu/cores.h"

#include <math.h>
#include <string.h>

#include "agent/pmu/cpus.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/infile.h"

#define CPU_FOLDER "/sys/devices/system/cpu"
#define TSC_MEASURE_US 5000
#define TSC_TRIES 8
#define TSC_STEP_HZ 1e7

/* NULL if the PMU lists none. */
static GArray *cpus_of(const struct core_type *t)
{
	g_autofree char *list = t->folder ? infile_value("%s/cpus", t->folder) : NULL;
	GArray *cpus = NULL;
	struct error unused;

	return list && cpus_parse(list, &cpus, &unused) == 0 ? cpus : NULL;
}

static char *x86_cpuid(const char *root)
{
	g_autofree char *cpuinfo = infile_value("%s/proc/cpuinfo", root);
	g_auto(GStrv) parts = g_regex_split_simple(
		"vendor_id\\s*: (\\w+)\\s+cpu family\\s*: (\\d+)\\s+model\\s*: (\\d+)\n.*\n"
		"stepping\\s*: (\\d+)",
		cpuinfo ? cpuinfo : "", 0, 0);

	if (g_strv_length(parts) < 5)
		return g_strdup("unknown");
	return g_strdup_printf("%s-%s-%X-%X", parts[1], parts[2],
			       (unsigned int)g_ascii_strtoull(parts[3], NULL, 10),
			       (unsigned int)g_ascii_strtoull(parts[4], NULL, 10));
}

/* Arm's PMUs list their offline CPUs too, and those do not show their registers. */
static char *read_cpuid(const struct core_type *t)
{
	g_autoptr(GArray) cpus = cpus_of(t);
	struct error unused;

	if (!cpus)
		cpus_read(t->root, "online", &cpus, &unused);
	for (guint i = 0; cpus && i < cpus->len; i++) {
		g_autofree char *midr =
			infile_value("%s" CPU_FOLDER "/cpu%d/regs/identification/midr_el1", t->root,
				     g_array_index(cpus, int, i));

		if (midr)
			return g_strdup_printf("0x%08x",
					       (unsigned int)g_ascii_strtoull(midr, NULL, 16));
	}
	return x86_cpuid(t->root);
}

static void add_type(GPtrArray *types, const char *root, const char *pmu, const char *folder)
{
	g_autofree char *number = folder ? infile_value("%s/type", folder) : NULL;
	struct core_type *t = g_new(struct core_type, 1);

	*t = (struct core_type){ g_strdup(root), g_strdup(pmu), g_strdup(folder),
				 number ? (uint32_t)g_ascii_strtoull(number, NULL, 10) : 0 };
	t->cpuid = read_cpuid(t);
	g_ptr_array_add(types, t);
}

static void free_type(void *type)
{
	struct core_type *t = type;

	g_free(t->root);
	g_free(t->pmu);
	g_free(t->folder);
	g_free(t->cpuid);
	g_free(t);
}

static int by_pmu(const void *a, const void *b)
{
	return strcmp((*(struct core_type *const *)a)->pmu, (*(struct core_type *const *)b)->pmu);
}

GPtrArray *core_types_read(const char *root)
{
	GPtrArray *types = g_ptr_array_new_with_free_func(free_type);
	g_autofree char *devices = g_strconcat(root, PMU_DEVICES, NULL);
	g_autoptr(GDir) dir = g_dir_open(devices, 0, NULL);

	for (const char *name; dir && (name = g_dir_read_name(dir));) {
		g_autofree char *folder = g_build_filename(devices, name, NULL);
		/* Other PMUs have a "cpumask", or neither. */
		g_autofree char *cpus = infile_value("%s/cpus", folder);

		if (cpus || strcmp(name, "cpu") == 0)
			add_type(types, root, name, folder);
	}
	if (types->len == 0)
		add_type(types, root, "cpu", NULL);
	g_ptr_array_sort(types, by_pmu);
	for (guint i = 0; i < types->len; i++)
		((struct core_type *)types->pdata[i])->hybrid = types->len > 1;
	return types;
}

guint core_type_of(const GPtrArray *types, int cpu)
{
	for (guint i = 1; i < types->len; i++) {
		g_autoptr(GArray) cpus = cpus_of(types->pdata[i]);

		if (cpus && cpus_include(cpus, cpu))
			return i;
	}
	return 0;
}

/* With a file of topology/, counts the distinct sets of CPUs in it instead. */
static double count_cpus(const char *root, const char *which, const char *file)
{
	g_autoptr(GHashTable) sets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) cpus = NULL;
	struct error unused;

	if (cpus_read(root, which, &cpus, &unused) < 0)
		return NAN;
	if (!file)
		return cpus->len;
	ARRAY_EACH(const int, cpu, cpus) {
		char *set = infile_value("%s" CPU_FOLDER "/cpu%d/topology/%s", root, *cpu, file);

		if (!set)
			return NAN;
		g_hash_table_add(sets, set);
	}
	return g_hash_table_size(sets);
}

#ifdef __x86_64__
struct instant {
	int64_t ns;
	uint64_t ticks;
};

/* The closest of several tries, since an interrupt can come between the two clocks. */
static struct instant read_clocks(void)
{
	struct instant best = { 0 };
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TSC_TRIES; i++) {
		uint64_t before = __builtin_ia32_rdtsc();
		int64_t ns = clock_ns(CLOCK_MONOTONIC_RAW);
		uint64_t spent = __builtin_ia32_rdtsc() - before;

		if (spent < least)
			best = (struct instant){ ns, before + spent / 2 };
		least = MIN(least, spent);
	}
	return best;
}

/* Only some CPUs state it. Rounding keeps the formulas of like hosts alike. */
static double tsc_hertz(void)
{
	struct instant start = read_clocks();

	g_usleep(TSC_MEASURE_US);

	struct instant end = read_clocks();
	double hertz = (double)(end.ticks - start.ticks) * SECOND / (double)(end.ns - start.ns);

	return round(hertz / TSC_STEP_HZ) * TSC_STEP_HZ;
}
#else
static double tsc_hertz(void)
{
	return NAN;
}
#endif

static double slots_per_cycle(const struct core_type *t)
{
	g_autofree char *text = t->folder ? infile_value("%s/caps/slots", t->folder) : NULL;
	double slots = text ? (double)g_ascii_strtoull(text, NULL, 0) : 0;

	return slots > 0 ? slots : NAN;
}

static double smt_is_on(const char *root)
{
	double cores = count_cpus(root, "online", "core_cpus_list");

	return isnan(cores) ? NAN : (double)(count_cpus(root, "online", NULL) > cores);
}

double core_type_literal(const struct core_type *t, const char *name)
{
	static const char *const counts[][3] = {
		{ "#num_cpus", "present" },
		{ "#num_cpus_online", "online" },
		{ "#num_cores", "online", "core_cpus_list" },
		{ "#num_dies", "online", "die_cpus_list" },
		{ "#num_packages", "online", "package_cpus_list" },
	};
	g_autofree char *nfit = g_strconcat(t->root, "/sys/firmware/acpi/tables/NFIT", NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
		if (strcmp(name, counts[i][0]) == 0)
			return count_cpus(t->root, counts[i][1], counts[i][2]);
	if (strcmp(name, "#smt_on") == 0)
		return smt_is_on(t->root);
	/* A window counts one thread, which is a whole core only without SMT. */
	if (strcmp(name, "#core_wide") == 0)
		return 1 - smt_is_on(t->root);
	if (strcmp(name, "#has_pmem") == 0)
		return g_file_test(nfit, G_FILE_TEST_EXISTS);
	if (strcmp(name, "#slots") == 0)
		return slots_per_cycle(t);
	return strcmp(name, "#system_tsc_freq") == 0 ? tsc_hertz() : NAN;
}
