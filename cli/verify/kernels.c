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
#include "cli/verify/shuffle.h"
#include "metrics/events.h"
#include "metrics/library.h"

/* Many windows long, and about as long as the period, as a server's hot functions may be. */
#define CALL_NS (2 * MS)
#define EVENTS 5
/* Less than another task would take, were it only to wake and sleep. */
#define OFF_CPU_NS (5 * US)

const struct kernel_info kernel_infos[KERNELS] = {
	{ "divides", "verify_loop_divides" },
	{ "branches", "verify_loop_branches", "branch_mpki", "branch-misses" },
	{ "chase", "verify_loop_chase", "cache_mpki", "cache-misses" },
	{ "no-ops", "verify_loop_nops" },
	{ "faults", "verify_loop_faults", "faults_per_ms", "page-faults" },
};
const char *const kernel_metrics[KERNEL_METRICS] = { "ipc", "branch_mpki", "cache_mpki",
						     "faults_per_ms" };

static const char *const events[EVENTS] = { "cycles", "instructions", "branch-misses",
					    "cache-misses", "page-faults" };

struct workbench {
	struct loop_data data;
	int cpu;
	long turns[KERNELS]; /* in one long call */
	double turn_ns[KERNELS];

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
		w->turn_ns[k] = ns / (double)w->turns[k];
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

static double count_of(const char *event, const GPtrArray *names, const struct reading *sum)
{
	guint at;

	return event && g_ptr_array_find_with_equal_func((GPtrArray *)names, event, g_str_equal,
							 &at)
		       ? (double)sum->values[at]
		       : NAN;
}

static double evaluate(const struct formula *f, const GPtrArray *names, const struct reading *sum)
{
	double values[EVENTS];

	for (guint i = 0; i < f->names->len; i++) {
		values[i] = strcmp(f->names->pdata[i], FORMULA_DURATION) == 0
				    ? (double)sum->running_ns / SECOND
				    : count_of(f->names->pdata[i], names, sum);
		if (isnan(values[i]))
			return NAN;
	}
	return formula_evaluate(f, values).value;
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void conclude(struct truth *truth, int k, const GPtrArray *names, struct reading sum,
		     const struct timing *t)
{
	g_autoptr(Library) builtin = library_new();
	struct reading typical = sum;

	sum.running_ns = (uint64_t)t->ns;
	typical.running_ns = (uint64_t)t->unstalled_ns;
	for (int m = 0; m < KERNEL_METRICS; m++) {
		const struct formula *f = library_find(builtin, kernel_metrics[m], "cpu")->formula;

		truth->values[k][m] = evaluate(f, names, &sum);
		truth->typical[k][m] = evaluate(f, names, &typical);
	}
	for (int owner = 0; owner < KERNELS; owner++)
		truth->signatures_per_s[k][owner] =
			count_of(kernel_infos[owner].event, names, &sum) * SECOND / (double)t->ns;
	truth->call_ns[k] = (double)t->ns / (double)t->calls;
	truth->turn_ns[k] = (double)t->ns / (double)t->turns;
}

static int next_kernel(const struct workbench *w, long i)
{
	if (w->order == ORDER_ALONE)
		return i < KERNELS * w->calls ? (int)(i / w->calls) : -1;
	return (w->order == ORDER_TURNS ? i < KERNELS * w->calls : !w->stopping)
		       ? (int)(i % KERNELS)
		       : -1;
}

static void run_long_calls(struct workbench *w, int leader, struct reading *sums,
			   struct timing *timings)
{
	GArray *lengths[KERNELS];
	int next;

	for (int k = 0; k < KERNELS; k++)
		lengths[k] = ARRAY_OF(uint64_t);
	for (long i = 0; (next = next_kernel(w, i)) >= 0; i++)
		count_call(w, next, leader, &sums[next], lengths[next]);
	for (int k = 0; k < KERNELS; k++) {
		int64_t n = lengths[k]->len;

		g_array_sort(lengths[k], by_value);
		timings[k] =
			(struct timing){ n, n * w->turns[k], (int64_t)sums[k].running_ns,
					 n ? n * g_array_index(lengths[k], int64_t, n / 2) : 0 };
		g_array_unref(lengths[k]);
	}
}

/*
 * The clock runs on while another task has the CPU, so a round counts only if none had. Its counts
 * are of page faults alone, which only one kernel makes.
 */
static void count_round(struct shuffle *s, int leader, struct reading *faults,
			struct timing *timings)
{
	struct reading a = { 0 }, b = { 0 };
	struct timing with[KERNELS];
	bool has_first = read(leader, &a, sizeof(a)) > 0;
	int64_t start_ns = monotonic_ns();

	memcpy(with, timings, sizeof(with));
	shuffle_round(s, with);

	int64_t wall_ns = monotonic_ns() - start_ns;
	if (read(leader, &b, sizeof(b)) <= 0 || !has_first ||
	    wall_ns > (int64_t)(b.running_ns - a.running_ns) + OFF_CPU_NS)
		return;
	memcpy(timings, with, sizeof(with));
	faults->values[0] += b.values[0] - a.values[0];
}

static void run_short_calls(struct workbench *w, int leader, struct reading *sums,
			    struct timing *timings)
{
	struct shuffle s;

	shuffle_init(&s, &w->data, w->turn_ns);
	while (!w->stopping) {
		count_round(&s, leader, &sums[KERNEL_OF_FAULTS], timings);
		/* As seldom as in long calls, so that the new pages are as cold. */
		if (w->data.touched >= MIN(w->turns[KERNEL_OF_FAULTS], SHUFFLE_MAX_FAULTS))
			loop_data_reset(&w->data);
	}
	loop_data_reset(&w->data);
}

static void *run_kernels(void *data)
{
	struct workbench *w = data;
	struct reading sums[KERNELS] = { 0 };
	struct timing timings[KERNELS] = { 0 };
	g_autoptr(GArray) fds = ARRAY_OF(int);
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	g_array_set_clear_func(fds, (GDestroyNotify)close_fd);
	cpus_confine(&w->cpu, 1);
	open_group(w->cpu, w->order == ORDER_ALONE || w->order == ORDER_TURNS, fds, names);

	int leader = fds->len ? g_array_index(fds, int, 0) : -1;
	ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
	(w->order == ORDER_SHORT ? run_short_calls : run_long_calls)(w, leader, sums, timings);
	w->counted = true;
	for (int k = 0; k < KERNELS; k++) {
		w->counted &= timings[k].ns > 0;
		conclude(&w->truth, k, names, sums[k], &timings[k]);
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
