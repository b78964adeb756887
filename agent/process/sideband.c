#include "agent/process/sideband.h"

#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "agent/pmu/cpus.h"
#include "agent/pmu/feed.h"
#include "agent/pmu/perf.h"
#include "base/array.h"
#include "base/fd.h"

#define MOST_BUFFER_BYTES (256 << 10)
#define LEAST_BUFFER_BYTES (32 << 10)

struct buffer {
	int cpu, fd;
	struct feed feed;
};

/* The layouts of linux/perf_event.h. Every record ends with its time. */
union record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent, tid, parent_tid;
	} task;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		char name[16];
	} comm;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, len, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t prot, flags;
		char path[PATH_MAX];
	} map;
	struct {
		struct perf_event_header header;
		uint64_t id, count;
	} lost;
	struct {
		struct perf_event_header header;
		uint64_t start;
		uint32_t len;
		uint16_t type, flags;
		char name[512];
	} code;
	char bytes[UINT16_MAX + 1];
};

struct sideband {
	int poll_fd;
	GArray *buffers;
	size_t buffer_bytes;
	bool tracks;
	union record record;
};

static int open_buffer(const struct sideband *s, int cpu, struct buffer *out, struct error *err)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.mmap = s->tracks,
		.mmap2 = s->tracks,
		.comm = s->tracks,
		.comm_exec = s->tracks,
		.task = s->tracks,
		.ksymbol = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
		.wakeup_watermark = (uint32_t)s->buffer_bytes / 4,
	};
	AUTO_CLOSE int fd = perf_open(attr, -1, cpu, -1);

	if (fd < 0)
		return perf_error(err, "the feed of process events", cpu);

	int rc = feed_map(fd, s->buffer_bytes, "the feed of process events", &out->feed, err);

	if (rc == 0)
		*out = (struct buffer){ cpu, take_fd(&fd), out->feed };
	return rc;
}

static void close_buffer(void *buffer)
{
	struct buffer *b = buffer;

	feed_unmap(&b->feed);
	close_fd(&b->fd);
}

int sideband_add(struct sideband *s, const GArray *cpus, struct error *err)
{
	for (guint i = s->buffers->len; i-- > 0;)
		if (cpus_include(cpus, ARRAY_AT(s->buffers, struct buffer, i)->cpu))
			g_array_remove_index_fast(s->buffers, i);
	ARRAY_EACH(const int, cpu, cpus) {
		struct buffer buffer = { 0 };
		int rc = open_buffer(s, *cpu, &buffer, err);

		if (rc == -ENODEV) /* it has gone offline */
			continue;
		if (rc < 0)
			return rc;
		g_array_append_val(s->buffers, buffer);
		if (epoll_ctl(s->poll_fd, EPOLL_CTL_ADD, buffer.fd,
			      &(struct epoll_event){ EPOLLIN }) < 0)
			return error_sys(err, "watch the feed of process events");
	}
	return 0;
}

int sideband_track(struct sideband *s, bool tracks, struct error *err)
{
	g_autoptr(GArray) cpus = ARRAY_OF(int);

	ARRAY_EACH(const struct buffer, b, s->buffers)
		g_array_append_val(cpus, b->cpu);
	s->tracks = tracks;
	return sideband_add(s, cpus, err);
}

int sideband_open(const GArray *cpus, size_t bytes, struct sideband **out, struct error *err)
{
	g_autoptr(Sideband) s = g_new0(struct sideband, 1);

	s->tracks = true;
	s->buffer_bytes = MAX(LEAST_BUFFER_BYTES, (size_t)getpagesize());
	while (s->buffer_bytes < MOST_BUFFER_BYTES && 2 * s->buffer_bytes * cpus->len <= bytes)
		s->buffer_bytes *= 2;
	s->buffers = ARRAY_OF(struct buffer);
	g_array_set_clear_func(s->buffers, close_buffer);
	s->poll_fd = epoll_create1(EPOLL_CLOEXEC);

	int rc = s->poll_fd < 0 ? error_sys(err, "watch the feed of process events")
				: sideband_add(s, cpus, err);
	if (rc == 0)
		*out = g_steal_pointer(&s);
	return rc;
}

int sideband_fd(const struct sideband *s)
{
	return s->poll_fd;
}

/* Returns false for a record that changes nothing about a process as a whole. */
static bool to_change(const union record *r, struct change *c)
{
	*c = (struct change){ .pid = r->task.pid, .name = "" };
	memcpy(&c->time_ns, r->bytes + r->header.size - sizeof(c->time_ns), sizeof(c->time_ns));
	switch (r->header.type) {
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		c->kind = r->header.type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
		c->parent = r->task.parent;
		return r->task.pid == r->task.tid;
	case PERF_RECORD_COMM:
		c->kind = r->header.misc & PERF_RECORD_MISC_COMM_EXEC ? CHANGE_EXEC : CHANGE_RENAME;
		c->name = r->comm.name;
		return r->comm.pid == r->comm.tid;
	case PERF_RECORD_MMAP2:
		c->kind = CHANGE_MAP;
		c->start = r->map.start;
		c->end = r->map.start + r->map.len;
		c->offset = r->map.offset;
		c->device = makedev(r->map.major, r->map.minor);
		c->inode = r->map.inode;
		c->name = strcmp(r->map.path, "//anon") == 0 ? "" : r->map.path;
		return true;
	case PERF_RECORD_KSYMBOL:
		c->kind = CHANGE_KERNEL_CODE;
		c->pid = 0;
		c->start = r->code.start;
		c->end = r->code.start + r->code.len;
		c->name = r->code.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? "" : r->code.name;
		return true;
	default:
		return false;
	}
}

uint64_t sideband_drain(struct sideband *s, change_fn *fn, void *ctx, uint32_t *records)
{
	union record *r = &s->record;
	uint64_t lost = 0;

	ARRAY_EACH(const struct buffer, b, s->buffers) {
		size_t waiting = feed_waiting_bytes(&b->feed);

		/* The kernel reports a loss only with that CPU's next record, which may be long in
		 * coming. */
		lost += waiting > b->feed.bytes - sizeof(r->map);
		for (; waiting && feed_take(&b->feed, r, sizeof(*r)); waiting -= r->header.size) {
			struct change change;

			records[b->cpu]++;
			if (r->header.type == PERF_RECORD_LOST)
				lost += r->lost.count;
			else if (to_change(r, &change) &&
				 (change.pid != 0 || change.kind == CHANGE_KERNEL_CODE))
				fn(ctx, &change);
		}
	}
	return lost;
}

void sideband_free(struct sideband *s)
{
	if (!s)
		return;
	close_fd(&s->poll_fd);
	g_array_unref(s->buffers);
	g_free(s);
}
