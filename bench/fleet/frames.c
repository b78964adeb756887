#include "bench/fleet/frames.h"

#include <inttypes.h>

#include "bench/fleet/dice.h"

/* Where one of the stock's items is in the batch, if the stamp is the current one. */
struct slot {
	uint32_t stamp, index;
};

struct frames {
	const struct stock *stock;
	struct batch *batch;
	struct slot *modules, *functions, *nodes;
	uint64_t builds[ORIGINS];
	uint32_t stamps[ORIGINS], stamp;
};

struct frames *frames_new(const struct stock *stock)
{
	struct frames *f = g_new0(struct frames, 1);

	f->stock = stock;
	f->modules = g_new0(struct slot, stock->all->modules->len);
	f->functions = g_new0(struct slot, stock->all->functions->len);
	f->nodes = g_new0(struct slot, stock->all->nodes->len);
	return f;
}

void frames_free(struct frames *f)
{
	g_free(f->modules);
	g_free(f->functions);
	g_free(f->nodes);
	g_free(f);
}

void frames_aim(struct frames *f, struct batch *b, const uint64_t builds[ORIGINS])
{
	f->batch = b;
	f->stamp++;
	for (enum origin o = 0; o < ORIGINS; o++) {
		if (b->nodes->len == 0 || f->builds[o] != builds[o])
			f->stamps[o] = f->stamp;
		f->builds[o] = builds[o];
	}
}

static uint32_t copy_module(struct frames *f, uint32_t index, enum origin origin)
{
	struct slot *slot = &f->modules[index];

	if (slot->stamp == f->stamps[origin])
		return slot->index;

	struct batch_module m = *ARRAY_AT(f->stock->all->modules, struct batch_module, index);
	uint64_t seed = mix(f->builds[origin], index);
	char id[41];

	if (origin == ORIGIN_PROCESS)
		g_snprintf(id, sizeof(id), "jit:%016" PRIx64, seed);
	else
		g_snprintf(id, sizeof(id), "%016" PRIx64 "%016" PRIx64 "%08x", seed, mix(seed, 1),
			   (uint32_t)mix(seed, 2));
	if (origin != ORIGIN_NONE)
		m.id = batch_text(f->batch, id);
	*slot = (struct slot){ f->stamps[origin], f->batch->modules->len };
	g_array_append_val(f->batch->modules, m);
	return slot->index;
}

static uint32_t copy_function(struct frames *f, uint32_t index)
{
	struct batch_function fn =
		*ARRAY_AT(f->stock->all->functions, struct batch_function, index);
	enum origin origin = g_array_index(f->stock->origins, enum origin, fn.module);
	struct slot *slot = &f->functions[index];

	if (slot->stamp == f->stamps[origin])
		return slot->index;
	/* Another build has its code elsewhere. */
	if (origin != ORIGIN_NONE && origin != ORIGIN_PROCESS)
		fn.start += 16 * (mix(f->builds[origin], fn.module) % 4096);
	fn.module = copy_module(f, fn.module, origin);
	*slot = (struct slot){ f->stamps[origin], f->batch->functions->len };
	g_array_append_val(f->batch->functions, fn);
	return slot->index;
}

uint32_t frames_copy(struct frames *f, uint32_t node)
{
	const struct batch_node *all = ARRAY_AT(f->stock->all->nodes, struct batch_node, 0);
	GArray *out = f->batch->nodes;
	uint32_t path[BATCH_MAX_DEPTH], depth = 0;

	for (; node != BATCH_NO_CALLER && f->nodes[node].stamp != f->stamp; node = all[node].caller)
		path[depth++] = node;

	uint32_t caller = node == BATCH_NO_CALLER ? node : f->nodes[node].index, next = out->len;

	if (depth)
		g_array_set_size(out, next + depth);
	while (depth--) {
		node = path[depth];
		g_array_index(out, struct batch_node, next) =
			(struct batch_node){ caller, copy_function(f, all[node].function),
					     all[node].offset };
		caller = next++;
		f->nodes[node] = (struct slot){ f->stamp, caller };
	}
	return caller;
}
