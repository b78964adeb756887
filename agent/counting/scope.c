#include "agent/counting/scope.h"

#include <fcntl.h>
#include <stdlib.h>

#include "agent/pmu/cpus.h"
#include "base/array.h"
#include "base/fd.h"

static void close_place(void *place)
{
	if (((struct perf_place *)place)->is_cgroup)
		close_fd(&((struct perf_place *)place)->pid);
}

static void add_threads(GArray *places, int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

	for (const char *name; folder && (name = g_dir_read_name(folder));)
		g_array_append_vals(places, &(struct perf_place){ (int)strtol(name, NULL, 10), -1 },
				    1);
}

static int add_cpus(GArray *places, const struct cgroup_folder *cgroup, struct error *err)
{
	g_autoptr(GArray) cpus = NULL;
	int rc = cpus_read("", "online", &cpus, err);

	for (guint i = 0; rc == 0 && i < cpus->len; i++) {
		struct perf_place place = { -1, g_array_index(cpus, int, i), cgroup != NULL };

		if (cgroup && (place.pid = open(cgroup->path, O_RDONLY | O_CLOEXEC)) < 0)
			return error_sys(err, "open the cgroup %s", cgroup->name);
		g_array_append_val(places, place);
	}
	return rc;
}

int scope_places(const struct scope *s, guint row, GArray **out, struct error *err)
{
	*out = ARRAY_OF(struct perf_place);
	g_array_set_clear_func(*out, close_place);
	if (!scope_is_of_tasks(s))
		return add_cpus(*out,
				s->kind == SCOPE_CGROUPS
					? ARRAY_AT(s->cgroups, struct cgroup_folder, row)
					: NULL,
				err);
	if (s->kind == SCOPE_PROCESS)
		add_threads(*out, s->pid);
	else
		g_array_append_vals(*out, &(struct perf_place){ s->pid, -1 }, 1);
	return 0;
}

void scope_apply(const struct scope *s, struct perf_event_attr *attr)
{
	attr->inherit = scope_is_of_tasks(s) && s->inherits;
	attr->disabled = attr->enable_on_exec = s->kind == SCOPE_COMMAND;
}
