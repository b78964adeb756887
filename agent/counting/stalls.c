#include "agent/counting/stalls.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/labels/memberships.h"
#include "base/clock.h"
#include "base/infile.h"

/* A cgroup that has not run for so many laps is no longer read. */
#define IDLE_LAPS 30

enum clock_kind {
	THROTTLED_V1,
	THROTTLED_V2,
	PRESSURE,
};

static const struct {
	const char *file, *label;
	int64_t unit_ns;
} kinds[] = {
	[THROTTLED_V1] = { "cpu.stat", "throttled_time ", 1 },
	[THROTTLED_V2] = { "cpu.stat", "throttled_usec ", US },
	[PRESSURE] = { "cpu.pressure", "total=", US }, /* the first line is "some" */
};

/* A time in one file, which only grows. */
struct stall_clock {
	enum clock_kind kind;
	int64_t ns, lap_ns;
	unsigned int idle_laps;
};

struct stalls {
	char *unified, *cpu, *proc;
	GHashTable *clocks; /* by their files */
	struct steal steal, lap;
};

static int64_t read_clock(const char *path, enum clock_kind kind)
{
	g_autofree char *text = infile_value("%s", path);
	const char *at = text ? strstr(text, kinds[kind].label) : NULL;

	if (!text)
		return STALL_UNKNOWN;
	/* Without the controller, nothing throttles it. */
	return at ? strtoll(at + strlen(kinds[kind].label), NULL, 10) * kinds[kind].unit_ns : 0;
}

static struct steal read_steal(const char *proc)
{
	enum {
		USER,
		NICE,
		SYSTEM,
		IDLE,
		IOWAIT,
		IRQ,
		SOFTIRQ,
		STEAL
	};
	g_autofree char *path = g_build_filename(proc, "stat", NULL), *text = NULL;
	char *at = g_file_get_contents(path, &text, NULL, NULL) ? strchr(text, ' ') : NULL;
	struct steal sum = { 0 };

	for (int column = USER; at && column <= STEAL; column++) {
		sum.stolen_ns = strtoull(at, &at, 10) * (uint64_t)(SECOND / sysconf(_SC_CLK_TCK));
		sum.wanted_ns += column == IDLE || column == IOWAIT ? 0 : sum.stolen_ns;
	}
	return sum;
}

struct stalls *stalls_new(const char *unified, const char *cpu, const char *proc)
{
	struct stalls *s = g_new(struct stalls, 1);

	*s = (struct stalls){ g_strdup(unified), g_strdup(cpu), g_strdup(proc),
			      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
			      read_steal(proc) };
	return s;
}

/* A clock that has gone back is a new cgroup's. */
static gboolean advance(void *path, void *clock, void *unused)
{
	struct stall_clock *c = clock;
	int64_t before_ns = c->ns;

	c->ns = read_clock(path, c->kind);
	c->lap_ns = before_ns < 0 || c->ns < before_ns ? STALL_UNKNOWN : c->ns - before_ns;
	return ++c->idle_laps > IDLE_LAPS || (c->ns < 0 && c->idle_laps > 1);
}

void stalls_lap(struct stalls *s)
{
	struct steal now = read_steal(s->proc);

	g_hash_table_foreach_remove(s->clocks, advance, NULL);
	/* These sums fall when a CPU goes, and some hypervisors' steal time does by itself. */
	s->lap.wanted_ns = now.wanted_ns - MIN(s->steal.wanted_ns, now.wanted_ns);
	s->lap.stolen_ns =
		MIN(now.stolen_ns - MIN(s->steal.stolen_ns, now.stolen_ns), s->lap.wanted_ns);
	s->steal = now;
}

static int64_t lap_of(struct stalls *s, const char *mount, const char *cgroup, enum clock_kind kind)
{
	g_autofree char *path = g_build_filename(mount, cgroup, kinds[kind].file, NULL);
	struct stall_clock *c = g_hash_table_lookup(s->clocks, path);

	if (!c) {
		c = g_new(struct stall_clock, 1);
		*c = (struct stall_clock){ kind, read_clock(path, kind), STALL_UNKNOWN };
		g_hash_table_insert(s->clocks, g_steal_pointer(&path), c);
	}
	c->idle_laps = 0;
	return c->lap_ns;
}

/* A limit may be on the pod or the slice. The root has none. */
static int64_t most_throttled(struct stalls *s, const char *mount, const char *cgroup,
			      enum clock_kind kind)
{
	int64_t most_ns = 0;
	bool known = true;

	for (const char *end = cgroup; (end = strchr(end + 1, '/'));) {
		g_autofree char *outer = g_strndup(cgroup, (size_t)(end - cgroup));
		int64_t ns = lap_of(s, mount, outer, kind);

		known &= ns >= 0;
		most_ns = MAX(most_ns, ns);
	}
	return known ? most_ns : STALL_UNKNOWN;
}

struct stall stalls_of(struct stalls *s, char *const *paths)
{
	const char *unified = s->unified ? paths[PATH_UNIFIED] : NULL;
	struct stall stall = { STALL_UNKNOWN,
			       unified ? lap_of(s, s->unified, unified, PRESSURE) : STALL_UNKNOWN };

	if (paths[PATH_CPU] && s->cpu)
		stall.throttled_ns = most_throttled(s, s->cpu, paths[PATH_CPU], THROTTLED_V1);
	else if (!paths[PATH_CPU] && unified)
		stall.throttled_ns = most_throttled(s, s->unified, unified, THROTTLED_V2);
	return stall;
}

struct steal stalls_steal(const struct stalls *s)
{
	return s->lap;
}

void stalls_free(struct stalls *s)
{
	g_hash_table_unref(s->clocks);
	g_free(s->unified);
	g_free(s->cpu);
	g_free(s->proc);
	g_free(s);
}
