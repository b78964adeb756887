#include "cli/verify/kernels.h"

#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>

#include "agent/pmu/perf.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/fd.h"
#include "cli/verify/loops.h"
#include "metrics/events.h"
#include "metrics/library.h"

/* Many windows long, and about as long as the period, as a server's hot functions may be. */
#define CALL_NS (2 * MS)
#define CALLS_COUNTED 20
#define EVENTS 5

const struct kernel_info kernel_infos[KERNELS] = {
	{ "divides", "verify_loop_divides" },
	{ "branches", "verify_loop_branches", "branch_mpki" },
	{ "chase", "verify_loop_chase", "cache_mpki" },
	{ "no-ops", "verify_loop_nops" },
	{ "faults", "verify_loop_faults", "faults_per_ms" },
};
const char *const kernel_metrics[KERNEL_METRICS] = { "ipc", "branch_mpki", "cache_mpki",
						     "faults_per_ms" };

static void (*const loops[KERNELS])(struct loop_data *d, long turns) = {
	verify_loop_divides, verify_loop_branches, verify_loop_chase,
	verify_loop_nops,    verify_loop_faults,
};
static const char *const events[EVENTS] = { "cycles", "instructions", "branch-misses",
					    "cache-misses", "page-faults" };

struct workbench {
	struct loop_data data;
	int cpu;
	long turns[KERNELS]; /* in one call */
	GThread *thread;
	atomic_bool stopping;

	/* What counting gives. */
	struct truth *truth;
	struct error *err;
	int rc;
};

/* As a read of the group lays it out. */
struct reading {
	uint64_t members, running_ns, values[EVENTS];
};

static void call(struct workbench *w, int k)
{
	loops[k](&w->data, w->turns[k]);
}

static void stay_on_cpu(int cpu)
{
	size_t bytes = CPU_ALLOC_SIZE(cpu + 1);
	g_autofree cpu_set_t *set = g_malloc0(bytes);

	CPU_SET_S(cpu, bytes, set);
	sched_setaffinity(0, bytes, set);
}

static void size_calls(struct workbench *w, int k)
{
	w->turns[k] = 16;
	for (int round = 0; round < 8; round++) {
		int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		call(w, k);

		double ns = (double)MAX(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns, 1);
		w->turns[k] = lround(ceil((double)w->turns[k] * fmin(CALL_NS / ns, 100)));
		if (loops[k] == verify_loop_faults)
			w->turns[k] = MIN(w->turns[k], LOOP_MAX_FAULTS);
		loop_data_reset(&w->data);
	}
}

int workbench_new(struct workbench **out, struct error *err)
{
	g_autoptr(Workbench) w = g_new0(struct workbench, 1);
	int rc = loop_data_init(&w->data, err);

	if (rc < 0)
		return rc;
	w->cpu = sched_getcpu();
	for (int k = 0; k < KERNELS; k++)
		size_calls(w, k);
	*out = g_steal_pointer(&w);
	return 0;
}

int workbench_cpu(const struct workbench *w)
{
	return w->cpu;
}

/* Those of the events that this host has. names gets them in the group's order. */
static void open_group(int cpu, GArray *fds, GPtrArray *names)
{
	for (size_t i = 0; i < EVENTS; i++) {
		const struct generic_event *e = generic_event_find(events[i]);
		struct perf_event_attr attr = { .type = e->type,
						.config = e->config,
						.read_format = PERF_FORMAT_GROUP,
						.disabled = fds->len == 0 };
		int fd = perf_open(attr, 0, cpu, fds->len ? g_array_index(fds, int, 0) : -1);

		if (fd >= 0) {
			g_array_append_val(fds, fd);
			g_ptr_array_add(names, (void *)e->name);
		}
	}
}

static bool count_calls(struct workbench *w, int k, int leader, struct reading *sum)
{
	for (int i = -1; i < CALLS_COUNTED; i++) {
		struct reading a = { 0 }, b = { 0 };
		bool failed = read(leader, &a, sizeof(a)) <= 0;

		call(w, k);
		if (read(leader, &b, sizeof(b)) <= 0 || failed)
			return false;
		loop_data_reset(&w->data);
		if (i < 0) /* it only warms the caches */
			continue;
		sum->running_ns += b.running_ns - a.running_ns;
		for (size_t e = 0; e < EVENTS; e++)
			sum->values[e] += b.values[e] - a.values[e];
	}
	return sum->running_ns > 0;
}

static double evaluate(const struct formula *f, const GPtrArray *names, const struct reading *sum)
{
	double values[EVENTS];

	for (guint i = 0; i < f->names->len; i++) {
		guint at;

		if (g_ptr_array_find_with_equal_func((GPtrArray *)names, f->names->pdata[i],
						     g_str_equal, &at))
			values[i] = (double)sum->values[at];
		else if (strcmp(f->names->pdata[i], FORMULA_DURATION) == 0)
			values[i] = (double)sum->running_ns / SECOND;
		else
			return NAN;
	}
	return formula_evaluate(f, values).value;
}

static void *count_all(void *data)
{
	struct workbench *w = data;
	g_autoptr(Library) builtin = library_new();
	g_autoptr(GArray) fds = ARRAY_OF(int);
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	g_array_set_clear_func(fds, (GDestroyNotify)close_fd);
	stay_on_cpu(w->cpu);
	open_group(w->cpu, fds, names);

	int leader = fds->len ? g_array_index(fds, int, 0) : -1;
	ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
	for (int k = 0; w->rc == 0 && k < KERNELS; k++) {
		struct reading sum = { 0 };

		if (!count_calls(w, k, leader, &sum))
			w->rc = error_set(w->err, -EBUSY,
					  "plain counters do not run; stop other users of the PMU, "
					  "saccade-agent too");
		for (int m = 0; m < KERNEL_METRICS; m++)
			w->truth->values[k][m] =
				evaluate(library_find(builtin, kernel_metrics[m], "cpu")->formula,
					 names, &sum);
	}
	return NULL;
}

int workbench_count(struct workbench *w, struct truth *out, struct error *err)
{
	w->truth = out;
	w->err = err;
	w->rc = 0;
	g_thread_join(g_thread_new("kernels", count_all, w));
	return w->rc;
}

static void *take_turns(void *data)
{
	struct workbench *w = data;

	stay_on_cpu(w->cpu);
	while (!w->stopping) {
		for (int k = 0; k < KERNELS; k++)
			call(w, k);
		loop_data_reset(&w->data);
	}
	return NULL;
}

void workbench_start(struct workbench *w)
{
	w->stopping = false;
	w->thread = g_thread_new("kernels", take_turns, w);
}

void workbench_stop(struct workbench *w)
{
	w->stopping = true;
	g_thread_join(g_steal_pointer(&w->thread));
}

void workbench_free(struct workbench *w)
{
	if (!w)
		return;
	loop_data_clear(&w->data);
	g_free(w);
}
