#include "agent/inbox.h"

#include <string.h>

#include "base/array.h"

#define MAX_BYTES (8 << 20)
#define CHUNK_BYTES 8192

struct inbox *inbox_new(void)
{
	struct inbox *in = g_new(struct inbox, 1);

	*in = (struct inbox){ ARRAY_OF(struct change), g_string_chunk_new(CHUNK_BYTES) };
	return in;
}

void inbox_add(void *inbox, const struct change *change)
{
	struct inbox *in = inbox;
	struct change copy = *change;

	if (in->bytes > MAX_BYTES) {
		in->lost++;
		return;
	}
	copy.name = g_string_chunk_insert(in->names, change->name);
	in->bytes += sizeof(copy) + strlen(copy.name) + 1;
	g_array_append_val(in->changes, copy);
}

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct change *)a)->time_ns, ((const struct change *)b)->time_ns);
}

struct inbox *inbox_take(struct inbox *in, int64_t until_ns)
{
	struct inbox *taken = inbox_new(), empty = *taken;
	guint n = 0;

	*taken = *in;
	*in = empty;
	g_array_sort(taken->changes, by_time);
	ARRAY_EACH(const struct change, c, taken->changes) {
		if (c->time_ns <= until_ns)
			n++;
		else
			inbox_add(in, c);
	}
	g_array_set_size(taken->changes, n);
	return taken;
}

void inbox_free(struct inbox *in)
{
	if (!in)
		return;
	g_array_unref(in->changes);
	g_string_chunk_free(in->names);
	g_free(in);
}
