#include "agent/counting/stopwatch.h"

#include <sys/ioctl.h>

#include "agent/host.h"
#include "agent/pmu/cpus.h"
#include "base/array.h"
#include "base/fd.h"
#include "base/fields.h"

#define RATE 999
#define FEED_BYTES (128 << 10)

struct cpu_feed {
	int cpu, fd;
	struct feed feed;
};

struct stopwatch {
	const struct catalog *catalog;
	const struct scope *scope;
	const GPtrArray *events;
	char **reasons;
	/* For each row, each event. */
	struct latency_sum *running, *lap, *all;
	GHashTable *by_id; /* to one of `running` */
	GArray *fds, *feeds;
	uint64_t lost;
};

/* One ring for each CPU takes the samples of all its events. */
static int add_to_feed(struct stopwatch *s, int fd, int cpu, struct error *err)
{
	struct cpu_feed fresh = { cpu, fd };

	ARRAY_EACH(const struct cpu_feed, f, s->feeds) {
		if (f->cpu == cpu)
			return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, f->fd) < 0
				       ? error_sys(err, "join the feed of latencies")
				       : 0;
	}

	int rc = feed_map(fd, FEED_BYTES, "the feed of latencies", &fresh.feed, err);

	if (rc == 0)
		g_array_append_val(s->feeds, fresh);
	return rc;
}

static int sample_at(struct stopwatch *s, const struct event *e, struct perf_place place,
		     struct latency_sum *sum, struct error *err)
{
	struct perf_event_attr attr = pebs_attr(e, (uint64_t)fmin(RATE, perf_max_sample_rate()));
	uint64_t id;

	scope_apply(s->scope, &attr);
	host_allow_more_files(1);

	int fd = perf_open_for(attr, place);

	if (fd < 0 && errno == ESRCH)
		return 0;
	if (fd < 0 && (errno == EOPNOTSUPP || errno == EINVAL || errno == ENOENT))
		return error_set(err, -ENOTSUP, "this CPU or kernel cannot sample it precisely");
	if (fd < 0)
		return perf_error(err, e->name, place.cpu);
	g_array_append_val(s->fds, fd);
	if (ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
		return error_sys(err, "identify %s", e->name);
	g_hash_table_insert(s->by_id, GSIZE_TO_POINTER(id), sum);
	return add_to_feed(s, fd, place.cpu, err);
}

/* The kernel maps no ring for an event that both passes to children and runs on any CPU. */
static int sample_event(struct stopwatch *s, guint row, guint i, const GArray *cpus,
			struct error *err)
{
	g_autoptr(GArray) places = NULL;
	int rc = scope_places(s->scope, row, &places, err), found = -ENODEV;

	for (guint c = 0; rc == 0 && c < cpus->len; c++) {
		int cpu = g_array_index(cpus, int, c);
		const struct event *e = NULL;

		if (resolver_find(
			    s->catalog->resolvers->pdata[core_type_of(s->catalog->types, cpu)],
			    s->events->pdata[i], &e, err) < 0)
			continue;
		found = 0;
		for (guint p = 0; rc == 0 && p < places->len; p++) {
			struct perf_place place = *ARRAY_AT(places, struct perf_place, p);

			if (place.cpu < 0 || place.cpu == cpu)
				rc = sample_at(
					s, e,
					(struct perf_place){ place.pid, cpu, place.is_cgroup },
					&s->running[row * s->events->len + i], err);
		}
	}
	return rc < 0 ? rc : found;
}

struct stopwatch *stopwatch_open(const struct catalog *c, const struct scope *scope,
				 const GPtrArray *events)
{
	struct stopwatch *s = g_new(struct stopwatch, 1);
	size_t n = (size_t)scope_rows(scope) * events->len + 1;
	g_autoptr(GArray) cpus = NULL;
	struct error err;

	*s = (struct stopwatch){ c,
				 scope,
				 events,
				 g_new0(char *, events->len + 1),
				 g_new0(struct latency_sum, n),
				 g_new0(struct latency_sum, n),
				 g_new0(struct latency_sum, n),
				 g_hash_table_new(NULL, NULL),
				 ARRAY_OF(int),
				 ARRAY_OF(struct cpu_feed) };
	g_array_set_clear_func(s->fds, (GDestroyNotify)close_fd);

	int rc = cpus_read("", "online", &cpus, &err);

	for (guint i = 0; i < events->len; i++)
		for (guint row = 0; !s->reasons[i] && row < scope_rows(scope); row++)
			if (rc < 0 || sample_event(s, row, i, cpus, &err) < 0)
				s->reasons[i] = g_strdup(err.text);
	return s;
}

const char *stopwatch_why_not(const struct stopwatch *s, guint event)
{
	return s->reasons[event];
}

void stopwatch_drain(struct stopwatch *s)
{
	ARRAY_EACH(const struct cpu_feed, f, s->feeds)
		s->lost += pebs_drain(&f->feed, s->by_id);
}

void stopwatch_lap(struct stopwatch *s)
{
	stopwatch_drain(s);
	for (guint i = 0; i < scope_rows(s->scope) * s->events->len; i++) {
		s->lap[i] = s->running[i];
		s->running[i] = (struct latency_sum){ 0 };
		latency_sum_add(&s->all[i], &s->lap[i]);
	}
}

json_t *stopwatch_json(const struct stopwatch *s, guint row, bool of_all)
{
	const struct latency_sum *sums = (of_all ? s->all : s->lap) + (size_t)row * s->events->len;
	json_t *live = json_object();

	for (guint i = 0; i < s->events->len; i++)
		json_object_set_new(
			live, s->events->pdata[i],
			s->reasons[i] ? json_pack("{so}", "reason", json_any_text(s->reasons[i]))
				      : latency_sum_json(&sums[i]));
	return live;
}

uint64_t stopwatch_lost(const struct stopwatch *s)
{
	return s->lost;
}

void stopwatch_free(struct stopwatch *s)
{
	if (!s)
		return;
	ARRAY_EACH(struct cpu_feed, f, s->feeds)
		feed_unmap(&f->feed);
	for (guint i = 0; i < s->events->len; i++)
		g_free(s->reasons[i]);
	g_array_unref(s->feeds);
	g_array_unref(s->fds);
	g_hash_table_unref(s->by_id);
	g_free(s->reasons);
	g_free(s->running);
	g_free(s->lap);
	g_free(s->all);
	g_free(s);
}
