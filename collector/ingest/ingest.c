#include "collector/ingest/ingest.h"

#include <math.h>

#include "base/intern.h"

#define NO_FUNCTION UINT32_MAX

static bool in_kernel(const struct batch *b, uint32_t function)
{
	uint32_t module = ARRAY_AT(b->functions, struct batch_function, function)->module;

	return ARRAY_AT(b->modules, struct batch_module, module)->kernel;
}

/* Work in the kernel is charged to the user function that asked for it, if there is one. */
static void find_functions(const struct batch *b, struct attribution *out)
{
	g_autofree uint32_t *user = g_new(uint32_t, b->nodes->len + 1);

	for (guint i = 0; i < b->nodes->len; i++) {
		const struct batch_node *node = ARRAY_AT(b->nodes, struct batch_node, i);

		if (!in_kernel(b, node->function))
			user[i] = node->function;
		else
			user[i] = node->caller == BATCH_NO_CALLER ? NO_FUNCTION : user[node->caller];
	}
	ARRAY_EACH(const struct batch_sample, s, b->samples) {
		uint32_t leaf = ARRAY_AT(b->nodes, struct batch_node, s->stack)->function;
		uint32_t function = user[s->stack] == NO_FUNCTION ? leaf : user[s->stack];

		*out++ = (struct attribution){ function, leaf, in_kernel(b, leaf), NAN };
	}
}

/*
 * Gives each sample that lacks one the share of its peers that have its function. Leaving the
 * sample itself out keeps that unbiased however few they are, so it can be averaged over any
 * selection. Peers have the same process, or else the same labels.
 */
static void find_shares(const struct batch *b, bool by_process, struct attribution *out)
{
	guint n = b->samples->len;
	g_autoptr(Intern) keys = intern_new();
	g_autofree uint32_t *key_of = g_new(uint32_t, 2 * (size_t)n + 1);
	g_autofree uint32_t *count = g_new0(uint32_t, 2 * (size_t)n + 1);

	for (size_t i = 0; i < 2 * (size_t)n; i++) {
		const struct batch_sample *s = ARRAY_AT(b->samples, struct batch_sample, i / 2);
		uint32_t key[] = { by_process ? s->pid : s->label_set,
				   i % 2 ? out[i / 2].function : NO_FUNCTION };

		key_of[i] = intern_add(keys, key, sizeof(key), NULL);
		count[key_of[i]]++;
	}
	for (size_t i = 0; i < n; i++) {
		uint32_t peers = count[key_of[2 * i]] - 1, alike = count[key_of[2 * i + 1]] - 1;

		if (peers > 0 && isnan(out[i].process_share))
			out[i].process_share = (float)alike / (float)peers;
	}
}

int ingest(struct store *store, const struct batch *b, size_t wire_bytes, int64_t now_ns,
	   bool *duplicate, struct error *err)
{
	g_autofree struct attribution *attributions = g_new0(struct attribution, b->samples->len + 1);

	find_functions(b, attributions);
	find_shares(b, true, attributions);
	find_shares(b, false, attributions);
	return store->ops->add(store, &(struct arrival){ b, attributions, wire_bytes, now_ns },
			       duplicate, err);
}
