#include "bench/fleet/frames.h"

#include <inttypes.h>

#include "bench/fleet/dice.h"

/* Where one of the stock's items is in the batch, if the stamp is the current one. */
struct slot {
	uint32_t stamp, index;
};

/* Drawing is bound by cache misses, so each item lies beside its slot. */
struct node {
	struct batch_node real;
	struct slot slot;
};

struct function {
	struct batch_function real;
	struct slot slot;
};

struct frames {
	const struct stock *stock;
	struct batch *batch;
	struct slot *modules;
	struct function *functions;
	struct node *nodes;
	uint64_t builds[ORIGINS];
	uint32_t stamps[ORIGINS], stamp;
};

struct frames *frames_new(const struct stock *stock)
{
	struct frames *f = g_new0(struct frames, 1);

	f->stock = stock;
	f->modules = g_new0(struct slot, stock->all->modules->len);
	f->functions = g_new0(struct function, stock->all->functions->len);
	f->nodes = g_new0(struct node, stock->all->nodes->len);
	for (guint i = 0; i < stock->all->functions->len; i++)
		f->functions[i].real = *ARRAY_AT(stock->all->functions, struct batch_function, i);
	for (guint i = 0; i < stock->all->nodes->len; i++)
		f->nodes[i].real = *ARRAY_AT(stock->all->nodes, struct batch_node, i);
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
	struct batch_function fn = f->functions[index].real;
	enum origin origin = g_array_index(f->stock->origins, enum origin, fn.module);
	struct slot *slot = &f->functions[index].slot;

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

void frames_expect(const struct frames *f, uint32_t node)
{
	/* Callers that first came with it lie just before it. */
	for (uint32_t back = 0; back <= MIN(node, 6); back += 3)
		__builtin_prefetch(&f->nodes[node - back]);
}

uint32_t frames_copy(struct frames *f, uint32_t node)
{
	GArray *out = f->batch->nodes;
	struct node *path[BATCH_MAX_DEPTH];
	uint32_t depth = 0;

	while (node != BATCH_NO_CALLER && f->nodes[node].slot.stamp != f->stamp) {
		path[depth++] = &f->nodes[node];
		__builtin_prefetch(&f->functions[f->nodes[node].real.function]);
		node = f->nodes[node].real.caller;
	}

	uint32_t caller = node == BATCH_NO_CALLER ? node : f->nodes[node].slot.index;
	uint32_t next = out->len;

	if (depth)
		g_array_set_size(out, next + depth);
	while (depth--) {
		struct node *n = path[depth];

		g_array_index(out, struct batch_node, next) =
			(struct batch_node){ caller, copy_function(f, n->real.function),
					     n->real.offset };
		caller = next++;
		n->slot = (struct slot){ f->stamp, caller };
	}
	return caller;
}
