#include "agent/pmu/perf.h"

#include <math.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/infile.h"

struct perf_event_attr perf_attr_of(const struct event *e)
{
	return (struct perf_event_attr){
		.type = e->type,
		.config = e->config[0],
		.config1 = e->config[1],
		.config2 = e->config[2],
		.exclude_user = e->exclude_user,
		.exclude_kernel = e->exclude_kernel,
		.exclude_hv = e->exclude_user || e->exclude_kernel,
	};
}

int perf_open_for(struct perf_event_attr attr, struct perf_place place)
{
	attr.size = sizeof(attr);
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	return (int)syscall(SYS_perf_event_open, &attr, place.pid, place.cpu, -1,
			    PERF_FLAG_FD_CLOEXEC | (place.is_cgroup ? PERF_FLAG_PID_CGROUP : 0));
}

bool perf_read_count(int fd, struct perf_count *out)
{
	return read(fd, out, sizeof(*out)) == sizeof(*out);
}

bool perf_is_alive(int fd)
{
	struct perf_count first, second;

	return perf_read_count(fd, &first) && perf_read_count(fd, &second) &&
	       second.enabled_ns > first.enabled_ns;
}

int perf_open(struct perf_event_attr attr, int pid, int cpu, int group_fd)
{
	attr.size = sizeof(attr);
	attr.read_format |= PERF_FORMAT_TOTAL_TIME_RUNNING;
	return (int)syscall(SYS_perf_event_open, &attr, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
}

int perf_error(struct error *err, const char *event, int cpu)
{
	int errnum = errno;
	const char *remedy = "";

	if (errnum == EACCES || errnum == EPERM)
		remedy =
			"; run as root, or grant CAP_SYS_ADMIN, or lower kernel.perf_event_paranoid to 2 and grant CAP_PERFMON";
	else if (errnum == EMFILE)
		remedy = "; raise the limit on open files";
	else if (errnum == ENOSYS)
		remedy = "; this kernel or sandbox has no perf events";
	g_autofree char *where = cpu < 0 ? g_strdup("") : g_strdup_printf(" on CPU %d", cpu);
	return error_set(err, error_code(errnum), "open %s%s: %s%s", event, where,
			 g_strerror(errnum), remedy);
}

bool perf_read(int fd, struct perf_reading *out)
{
	return read(fd, out, sizeof(*out)) == sizeof(*out);
}

bool perf_is_running(int fd)
{
	struct perf_reading first, second;

	return perf_read(fd, &first) && perf_read(fd, &second) &&
	       second.running_ns > first.running_ns;
}

double perf_max_sample_rate(void)
{
	g_autofree char *text = infile_value("/proc/sys/kernel/perf_event_max_sample_rate");

	return text ? MAX(g_ascii_strtod(text, NULL), 1) : INFINITY;
}
