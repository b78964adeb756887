#include "agent/counting/direct.h"

#include <fcntl.h>
#include <string.h>

#include "agent/host.h"
#include "agent/pmu/cpus.h"
#include "base/array.h"
#include "base/fd.h"

#define USER_ONLY                                                                                  \
	"it is counted in user mode only; run as root, or lower kernel.perf_event_paranoid to 1"
#define KERNEL_ONLY                                                                                \
	"it happens in the kernel; run as root, or lower kernel.perf_event_paranoid to 1"

struct dial {
	guint cell; /* in the counts */
	int fd;
	bool joins; /* the one before is the same task's event, on another kind of core */
	struct perf_count last;
};

struct direct {
	struct slate *slate;
	const struct scope *scope;
	struct commons *commons;
	GArray *dials;
	GArray *cpus; /* that were online at the start */
	bool cpus_changed;
};

static int open_own(const struct direct *d, struct slate_event *e, guint type,
		    struct perf_place place, int *fd, struct error *err)
{
	const struct core_type *core = d->slate->catalog->types->pdata[type];
	struct perf_event_attr attr = perf_attr_of(slate_event_on(e, type));
	bool is_software = attr.type == PERF_TYPE_SOFTWARE;

	scope_apply(d->scope, &attr);
	if (place.cpu < 0 && core->hybrid &&
	    (attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE))
		attr.config |= (uint64_t)core->perf_type << PERF_PMU_TYPE_SHIFT;
	if (is_software && attr.config == PERF_COUNT_SW_CPU_CLOCK && place.cpu < 0)
		attr.config = PERF_COUNT_SW_TASK_CLOCK;
	*fd = perf_open_for(attr, place);
	if (*fd < 0 && errno == EACCES && place.cpu < 0 && !attr.exclude_user &&
	    !attr.exclude_kernel) {
		attr.exclude_kernel = attr.exclude_hv = true;
		*fd = perf_open_for(attr, place);
		if (*fd >= 0 && (slate_is_software(e, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
				 slate_is_software(e, PERF_COUNT_SW_CPU_MIGRATIONS)))
			e->reason = g_strdup(KERNEL_ONLY);
		else if (!slate_is_software(e, PERF_COUNT_SW_CPU_CLOCK))
			e->shortfall = USER_ONLY;
	}
	return *fd < 0 ? perf_error(err, e->name, place.cpu) : 0;
}

static int open_dial(struct direct *d, struct slate_event *e, guint type, struct perf_place place,
		     struct dial dial, struct error *err)
{
	int rc = d->commons ? commons_take(d->commons, slate_event_on(e, type), place.cpu, &dial.fd,
					   err)
			    : open_own(d, e, type, place, &dial.fd, err);

	if (rc == 0 && d->commons && (dial.fd = fcntl(dial.fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_sys(err, "open %s", e->name);
	if (rc == 0) {
		perf_read_count(dial.fd, &dial.last);
		g_array_append_val(d->dials, dial);
	}
	/* A thread may have ended since it was listed. */
	if (rc == -ESRCH && d->scope->kind == SCOPE_PROCESS)
		return 0;
	if (rc < 0 && place.is_cgroup && e == slate_at(d->slate, SLATE_CLOCK) && rc != -EACCES &&
	    rc != -EPERM)
		return error_wrap(
			err, rc, "plain counting takes a hierarchy with the controller perf_event");
	return rc < 0 && e != slate_at(d->slate, SLATE_CLOCK) && slate_refuse(e, rc) ? 0 : rc;
}

static int open_place(struct direct *d, guint row, struct perf_place place, struct error *err)
{
	const GPtrArray *types = d->slate->catalog->types;
	guint first = place.cpu < 0 ? 0 : core_type_of(types, place.cpu);
	int rc = 0;

	for (guint i = 0; rc == 0 && i < d->slate->events->len; i++) {
		struct slate_event *e = slate_at(d->slate, i);
		bool on_all = place.cpu < 0 &&
			      !(e->by_type->name && e->by_type->type == PERF_TYPE_SOFTWARE);
		guint before = d->dials->len;

		for (guint t = first; rc == 0 && t < (on_all ? types->len : first + 1); t++)
			if (slate_event_on(e, t))
				rc = open_dial(d, e, t, place,
					       (struct dial){ row * d->slate->events->len + i, -1,
							      d->dials->len > before },
					       err);
	}
	return rc;
}

static int open_row(struct direct *d, guint row, struct error *err)
{
	g_autoptr(GArray) places = NULL;
	int rc = scope_places(d->scope, row, &places, err);

	host_allow_more_files(3 * places->len * d->slate->events->len);
	for (guint i = 0; rc == 0 && i < places->len; i++)
		rc = open_place(d, row, *ARRAY_AT(places, struct perf_place, i), err);
	return rc;
}

int direct_open(struct slate *slate, const struct scope *scope, struct commons *commons,
		struct direct **out, struct error *err)
{
	struct direct *d = g_new(struct direct, 1);

	*d = (struct direct){ slate, scope, commons, ARRAY_OF(struct dial) };

	int rc = cpus_read("", "online", &d->cpus, err);

	for (guint row = 0; rc == 0 && row < scope_rows(scope); row++)
		rc = open_row(d, row, err);
	if (rc < 0)
		direct_free(d);
	else
		*out = d;
	return rc;
}

static bool cpus_differ(const GArray *before)
{
	g_autoptr(GArray) now = NULL;
	struct error unused;

	return cpus_read("", "online", &now, &unused) < 0 || now->len != before->len ||
	       memcmp(now->data, before->data, now->len * sizeof(int)) != 0;
}

void direct_read(struct direct *d, struct perf_count *counts)
{
	ARRAY_EACH(struct dial, dial, d->dials) {
		struct perf_count now = dial->last;

		perf_read_count(dial->fd, &now);
		perf_count_add(&counts[dial->cell],
			       (struct perf_count){
				       now.value - dial->last.value,
				       dial->joins ? 0 : now.enabled_ns - dial->last.enabled_ns,
				       now.running_ns - dial->last.running_ns });
		dial->last = now;
		/* A CPU that has left and come back looks as it did, but its clock stands still. */
		if (d->scope->kind == SCOPE_HOST && dial->cell == SLATE_CLOCK)
			d->cpus_changed |= !perf_is_alive(dial->fd);
	}
	d->cpus_changed |= !scope_is_of_tasks(d->scope) && cpus_differ(d->cpus);
}

const char *direct_shortfall(const struct direct *d)
{
	return d->cpus_changed ? "a CPU came or went, and has not been counted since" : NULL;
}

void direct_free(struct direct *d)
{
	if (!d)
		return;
	ARRAY_EACH(struct dial, dial, d->dials)
		close_fd(&dial->fd);
	g_array_unref(d->dials);
	g_clear_pointer(&d->cpus, g_array_unref);
	g_free(d);
}
