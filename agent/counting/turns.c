#include "agent/counting/turns.h"

#include "agent/pmu/perf.h"
#include "base/clock.h"

struct watched_counter {
	bool exists;
	int fd;
	struct perf_count last;
};

struct turns {
	guint counters;
	struct watched_counter *watched; /* each CPU's in turn */
	struct perf_count *sums;
	int64_t lapped_ns, lap_ns;
};

struct turns *turns_new(guint cpus, guint counters)
{
	struct turns *t = g_new(struct turns, 1);

	*t = (struct turns){ counters, g_new0(struct watched_counter, (size_t)cpus * counters + 1),
			     g_new0(struct perf_count, counters + 1), monotonic_ns() };
	return t;
}

void turns_watch(struct turns *t, int cpu, guint counter, int fd)
{
	struct watched_counter *w = &t->watched[(guint)cpu * t->counters + counter];

	w->fd = fd;
	w->exists = fd >= 0 && perf_read_count(fd, &w->last);
}

void turns_lap(struct turns *t)
{
	t->lap_ns = monotonic_ns() - t->lapped_ns;
	t->lapped_ns += t->lap_ns;
	for (guint i = 0; i < t->counters; i++)
		t->sums[i] = (struct perf_count){ 0 };
}

bool turns_read(struct turns *t, int cpu)
{
	bool any_dead = false;

	for (guint i = 0; i < t->counters; i++) {
		struct watched_counter *w = &t->watched[(guint)cpu * t->counters + i];
		struct perf_count now;

		if (!w->exists || !perf_read_count(w->fd, &now))
			continue;

		bool dead = !perf_is_alive(w->fd);

		t->sums[i].enabled_ns +=
			dead ? (uint64_t)t->lap_ns : now.enabled_ns - w->last.enabled_ns;
		t->sums[i].running_ns += now.running_ns - w->last.running_ns;
		w->last = now;
		any_dead |= dead;
	}
	return any_dead;
}

double turns_running(const struct turns *t, guint counter)
{
	return perf_count_running(t->sums[counter]);
}

void turns_free(struct turns *t)
{
	if (!t)
		return;
	g_free(t->watched);
	g_free(t->sums);
	g_free(t);
}
