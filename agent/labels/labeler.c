#include "agent/labels/labeler.h"

#include <string.h>

struct labeler {
	char thread[sizeof(((struct sample_record *)0)->thread_name) + 1];
};

struct labeler *labeler_new(const struct settings *settings, struct sampler *sampler)
{
	return g_new0(struct labeler, 1);
}

bool labeler_describe(struct labeler *l, const struct sample_record *r, struct process *p,
		      const char *core_type, GPtrArray *out)
{
	static const char *const names[] = { "service", "process", "thread", "container",
					     "core_type" };
	const char *values[] = { l->thread, l->thread, l->thread, "", core_type };

	memcpy(l->thread, r->thread_name, sizeof(r->thread_name));
	if (r->flags & SAMPLE_KERNEL_THREAD) {
		values[0] = values[1] = "kernel";
	} else if (p && *p->command) {
		process_note_cgroup(p, r->cgroup_id);
		values[0] = process_service(p);
		values[1] = p->command;
		values[3] = p->cgroup.container;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (!*values[i])
			continue;
		g_ptr_array_add(out, (char *)names[i]);
		g_ptr_array_add(out, (char *)values[i]);
	}
	return true;
}

void labeler_tidy(struct labeler *l, int64_t now_ns)
{
}

void labeler_charge(struct labeler *l, struct batch *b)
{
}

void labeler_free(struct labeler *l)
{
	g_free(l);
}
