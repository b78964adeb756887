#include "agent/pmu/cpus.h"

#include <sched.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/infile.h"
#include "base/text.h"

#define MAX_CPU 65535

int cpus_parse(const char *list, GArray **out, struct error *err)
{
	g_auto(GStrv) ranges = text_list(list);
	g_autoptr(GArray) cpus = ARRAY_OF(int);

	for (char **range = ranges; *range; range++) {
		char *end;
		long first = strtol(*range, &end, 10);
		long last = *end == '-' ? strtol(end + 1, &end, 10) : first;

		if (*end || first < 0 || last < first || last > MAX_CPU)
			return error_set(err, -EINVAL, "cannot read the list of CPUs '%s'", list);
		for (int cpu = (int)first; cpu <= last; cpu++)
			g_array_append_val(cpus, cpu);
	}
	if (cpus->len == 0)
		return error_set(err, -EINVAL, "the list of CPUs is empty");
	*out = g_steal_pointer(&cpus);
	return 0;
}

int cpus_read(const char *root, const char *which, GArray **out, struct error *err)
{
	g_autofree char *list = infile_value("%s/sys/devices/system/cpu/%s", root, which);

	if (!list)
		return error_set(err, -ENOENT, "cannot list the CPUs; mount sysfs at /sys");
	return cpus_parse(list, out, err);
}

bool cpus_include(const GArray *cpus, int cpu)
{
	ARRAY_EACH(const int, each, cpus) {
		if (*each == cpu)
			return true;
	}
	return false;
}

bool cpus_confine(const int *cpus, size_t n)
{
	if (n == 0)
		return false;

	size_t bytes = CPU_ALLOC_SIZE(cpus[n - 1] + 1);
	g_autofree cpu_set_t *set = g_malloc0(bytes);

	for (size_t i = 0; i < n; i++)
		CPU_SET_S(cpus[i], bytes, set);
	return sched_setaffinity(0, bytes, set) == 0;
}
