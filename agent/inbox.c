#include "agent/inbox.h"

#include <string.h>

#include "base/array.h"

#define MAX_BYTES (8 << 20)

struct inbox *inbox_new(void)
{
	struct inbox *in = g_new0(struct inbox, 1);

	in->changes = g_ptr_array_new_with_free_func(g_free);
	return in;
}

static size_t bytes_of(const struct change *c)
{
	return sizeof(*c) + strlen(c->name) + 1;
}

static void put(struct inbox *in, struct change *c)
{
	in->bytes += bytes_of(c);
	g_ptr_array_add(in->changes, c);
}

void inbox_add(void *inbox, const struct change *change)
{
	struct inbox *in = inbox;

	if (in->bytes > MAX_BYTES) {
		in->lost++;
		return;
	}

	struct change *copy = g_malloc(bytes_of(change));
	*copy = *change;
	copy->name = memcpy(copy + 1, change->name, strlen(change->name) + 1);
	put(in, copy);
}

static int by_time(const void *a, const void *b)
{
	return COMPARE((*(struct change *const *)a)->time_ns,
		       (*(struct change *const *)b)->time_ns);
}

struct inbox *inbox_take(struct inbox *in, int64_t until_ns)
{
	struct inbox *taken = inbox_new();
	size_t n;
	g_autofree struct change **all = (struct change **)g_ptr_array_steal(in->changes, &n);

	taken->lost = in->lost;
	*in = (struct inbox){ .changes = in->changes };
	for (size_t i = 0; i < n; i++)
		put(all[i]->time_ns <= until_ns ? taken : in, all[i]);
	g_ptr_array_sort(taken->changes, by_time);
	return taken;
}

void inbox_free(struct inbox *in)
{
	if (!in)
		return;
	g_ptr_array_unref(in->changes);
	g_free(in);
}
