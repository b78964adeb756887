#include "cli/verify/kernels.h"

#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>

#include "agent/pmu/cpus.h"
#include "agent/pmu/perf.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/fd.h"
#include "cli/verify/loops.h"
#include "metrics/events.h"
#include "metrics/library.h"

/* Many windows long, and about as long as the period, as a server's hot functions may be. */
#define CALL_NS (2 * MS)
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

	/* The run that is under way. */
	GThread *thread;
	enum order order;
	long calls; /* of each kernel */
	atomic_bool stopping;
	struct truth truth;
	bool counted;
};

/* As a read of the group lays it out. */
struct reading {
	uint64_t members, running_ns, values[EVENTS];
};

static void call(struct workbench *w, int k)
{
	loops[k](&w->data, w->turns[k]);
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
static void open_group(int cpu, bool hardware, GArray *fds, GPtrArray *names)
{
	for (size_t i = 0; i < EVENTS; i++) {
		const struct generic_event *e = generic_event_find(events[i]);
		struct perf_event_attr attr = { .type = e->type,
						.config = e->config,
						.read_format = PERF_FORMAT_GROUP,
						.disabled = fds->len == 0 };
		int leader = fds->len ? g_array_index(fds, int, 0) : -1;
		int fd = hardware || e->type == PERF_TYPE_SOFTWARE ? perf_open(attr, 0, cpu, leader)
								   : -1;

		if (fd >= 0) {
			g_array_append_val(fds, fd);
			g_ptr_array_add(names, (void *)e->name);
		}
	}
}

static void count_call(struct workbench *w, int k, int leader, struct reading *sum, GArray *lengths)
{
	struct reading a = { 0 }, b = { 0 };
	bool has_first = read(leader, &a, sizeof(a)) > 0;

	call(w, k);
	if (read(leader, &b, sizeof(b)) > 0 && has_first) {
		uint64_t ns = b.running_ns - a.running_ns;

		g_array_append_val(lengths, ns);
		sum->running_ns += ns;
		for (size_t e = 0; e < EVENTS; e++)
			sum->values[e] += b.values[e] - a.values[e];
	}
	if (loops[k] == verify_loop_faults)
		loop_data_reset(&w->data);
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

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void conclude(struct truth *t, int k, const GPtrArray *names, struct reading sum,
		     GArray *lengths)
{
	g_autoptr(Library) builtin = library_new();
	struct reading typical = sum;

	g_array_sort(lengths, by_value);
	if (lengths->len)
		typical.running_ns =
			lengths->len * g_array_index(lengths, uint64_t, lengths->len / 2);
	for (int m = 0; m < KERNEL_METRICS; m++) {
		const struct formula *f = library_find(builtin, kernel_metrics[m], "cpu")->formula;

		t->values[k][m] = evaluate(f, names, &sum);
		t->typical[k][m] = evaluate(f, names, &typical);
	}
}

static int next_kernel(const struct workbench *w, long i)
{
	if (w->order == ORDER_ALONE)
		return i < KERNELS * w->calls ? (int)(i / w->calls) : -1;
	return (w->order == ORDER_TURNS ? i < KERNELS * w->calls : !w->stopping)
		       ? (int)(i % KERNELS)
		       : -1;
}

static void *run_kernels(void *data)
{
	struct workbench *w = data;
	struct reading sums[KERNELS] = { 0 };
	GArray *lengths[KERNELS];
	g_autoptr(GArray) fds = ARRAY_OF(int);
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	g_array_set_clear_func(fds, (GDestroyNotify)close_fd);
	for (int k = 0; k < KERNELS; k++)
		lengths[k] = ARRAY_OF(uint64_t);
	cpus_confine(&w->cpu, 1);
	open_group(w->cpu, w->order != ORDER_PROFILED, fds, names);

	int leader = fds->len ? g_array_index(fds, int, 0) : -1, next;
	ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
	for (long i = 0; (next = next_kernel(w, i)) >= 0; i++)
		count_call(w, next, leader, &sums[next], lengths[next]);
	w->counted = true;
	for (int k = 0; k < KERNELS; k++) {
		w->counted &= sums[k].running_ns > 0;
		conclude(&w->truth, k, names, sums[k], lengths[k]);
		g_array_unref(lengths[k]);
	}
	return NULL;
}

void workbench_start(struct workbench *w, enum order order, int64_t duration_ns)
{
	w->order = order;
	w->calls = MAX(duration_ns / CALL_NS / KERNELS, 2);
	w->stopping = false;
	w->thread = g_thread_new("kernels", run_kernels, w);
}

int workbench_finish(struct workbench *w, struct truth *out, struct error *err)
{
	w->stopping = true;
	g_thread_join(g_steal_pointer(&w->thread));
	*out = w->truth;
	return w->counted
		       ? 0
		       : error_set(
				 err, -EBUSY,
				 "plain counters do not run; stop other users of the PMU, saccade-agent too");
}

void workbench_free(struct workbench *w)
{
	if (!w)
		return;
	loop_data_clear(&w->data);
	g_free(w);
}
