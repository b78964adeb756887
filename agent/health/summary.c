#include "agent/health/summary.h"

#include "base/clock.h"

static void add_entry(struct summary_list *list, struct summary_entry entry)
{
	for (size_t i = 0; i < list->len; i++) {
		struct summary_entry *e = &list->entries[i];

		if (e->name == entry.name && e->detail == entry.detail) {
			e->count += entry.count;
			e->time_ns += entry.time_ns;
			return;
		}
	}
	if (list->len < SUMMARY_MAX_ENTRIES)
		list->entries[list->len++] = entry;
}

static void note(struct summary_list *list, const char *name, const char *detail, uint64_t count,
		 uint64_t time_ns)
{
	add_entry(list,
		  (struct summary_entry){ g_intern_string(name),
					  g_intern_string(detail ? detail : ""), count, time_ns });
}

struct summary summary_of(const struct batch *b)
{
	struct summary s = {
		.batches = 1,
		.samples = b->samples->len,
		.events = b->events->len,
		.capacity_seconds = (double)b->duration_ns / SECOND * b->cpus,
		.rate = b->rate,
		.effective_rate = b->effective_rate,
		.budget_cores = b->budget_cores,
		.memory = b->memory,
	};

	ARRAY_EACH(const struct batch_overhead, o, b->overhead)
		note(&s.overhead, o->kind, o->stage, o->count, o->time_ns);
	ARRAY_EACH(const struct batch_loss, loss, b->losses)
		note(&s.losses, loss->reason, NULL, loss->count, 0);
	ARRAY_EACH(const struct batch_step, step, b->steps)
		note(&s.steps, step->action, step->subject, 1, 0);
	for (guint i = 0; i < b->shed->len; i++)
		note(&s.shed, b->shed->pdata[i], NULL, 1, 0);
	return s;
}

static void add_list(struct summary_list *total, const struct summary_list *more)
{
	for (size_t i = 0; i < more->len; i++)
		add_entry(total, more->entries[i]);
}

void summary_add(struct summary *total, const struct summary *later)
{
	total->batches += later->batches;
	total->samples += later->samples;
	total->events += later->events;
	total->capacity_seconds += later->capacity_seconds;
	add_list(&total->overhead, &later->overhead);
	add_list(&total->losses, &later->losses);
	add_list(&total->steps, &later->steps);
	total->rate = later->rate;
	total->effective_rate = later->effective_rate;
	total->budget_cores = later->budget_cores;
	total->shed = later->shed;
	total->memory = later->memory;
}
