#include "agent/pmu/perf.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/text.h"

#define MAX_CPU 65535

int perf_open(struct perf_event_attr attr, int pid, int cpu, int group_fd)
{
	attr.size = sizeof(attr);
	return (int)syscall(SYS_perf_event_open, &attr, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
}

int perf_error(struct error *err, const char *event, int cpu)
{
	int errnum = errno;
	const char *remedy = "";

	if (errnum == EACCES || errnum == EPERM)
		remedy =
			"; run as root, or lower kernel.perf_event_paranoid to 2 and grant CAP_PERFMON";
	else if (errnum == EMFILE)
		remedy = "; raise the limit on open files";
	else if (errnum == ENOSYS)
		remedy = "; this kernel or sandbox has no perf events";
	g_autofree char *where = cpu < 0 ? g_strdup("") : g_strdup_printf(" on CPU %d", cpu);
	return error_set(err, error_code(errnum), "open %s%s: %s%s", event, where,
			 g_strerror(errnum), remedy);
}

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

int cpus_online(GArray **out, struct error *err)
{
	g_autofree char *list = NULL;

	if (!g_file_get_contents("/sys/devices/system/cpu/online", &list, NULL, NULL))
		return error_set(err, -ENOENT, "cannot list the CPUs; mount sysfs at /sys");
	return cpus_parse(list, out, err);
}
