#include "agent/inbox.h"

#include <string.h>

#include "base/array.h"

#define MAX_BYTES (48 << 20)

struct stored {
	struct inbox_item item;
	size_t bytes;
	uint64_t payload[];
};

struct inbox *inbox_new(void)
{
	struct inbox *in = g_new0(struct inbox, 1);

	in->items = g_ptr_array_new_with_free_func(g_free);
	return in;
}

static void put(struct inbox *in, struct stored *s)
{
	in->bytes += s->bytes;
	g_ptr_array_add(in->items, s);
}

static struct stored *add(struct inbox *in, int64_t time_ns, size_t len)
{
	if (in->bytes > MAX_BYTES)
		return NULL;

	struct stored *s = g_malloc(sizeof(*s) + len);
	s->item = (struct inbox_item){ .time_ns = time_ns };
	s->bytes = sizeof(*s) + len;
	put(in, s);
	return s;
}

void inbox_add_sample(struct inbox *in, const struct sample_record *record, size_t len)
{
	struct stored *s = add(in, (int64_t)record->window.closed_ns, len);

	if (s)
		s->item.sample = memcpy(s->payload, record, len);
	else
		in->lost_samples++;
}

void inbox_add_change(void *inbox, const struct change *change)
{
	struct inbox *in = inbox;
	size_t name_len = strlen(change->name) + 1;
	struct stored *s = add(in, change->time_ns, sizeof(*change) + name_len);

	if (!s) {
		in->lost_changes++;
		return;
	}

	struct change *copy = memcpy(s->payload, change, sizeof(*change));
	copy->name = memcpy(copy + 1, change->name, name_len);
	s->item.change = copy;
}

struct inbox *inbox_take(struct inbox *in, int64_t until_ns)
{
	struct inbox *taken = inbox_new();
	size_t n;
	g_autofree struct stored **all = (struct stored **)g_ptr_array_steal(in->items, &n);

	taken->lost_samples = in->lost_samples;
	taken->lost_changes = in->lost_changes;
	*in = (struct inbox){ .items = in->items };
	for (size_t i = 0; i < n; i++)
		put(all[i]->item.time_ns <= until_ns ? taken : in, all[i]);
	return taken;
}

static int by_time(const void *a, const void *b)
{
	return COMPARE((*(struct inbox_item *const *)a)->time_ns,
		       (*(struct inbox_item *const *)b)->time_ns);
}

void inbox_sort(struct inbox *in)
{
	g_ptr_array_sort(in->items, by_time);
}

void inbox_free(struct inbox *in)
{
	if (!in)
		return;
	g_ptr_array_unref(in->items);
	g_free(in);
}
