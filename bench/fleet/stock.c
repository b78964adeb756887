#include "bench/fleet/stock.h"

#include <string.h>

#include "base/intern.h"
#include "batch/codec.h"
#include "batch/recording.h"

struct loader {
	struct stock *stock;
	struct source *source;
	struct intern *modules, *functions, *nodes, *label_sets;
};

static enum origin origin_of(const struct batch_module *m)
{
	static const char *const in_image[] = { "libc.so", "libm.so",   "ld-linux",
						"libgcc_", "libstdc++", "libz.so" };

	if (!*m->id)
		return ORIGIN_NONE;
	if (g_str_has_prefix(m->id, "jit:"))
		return ORIGIN_PROCESS;
	if (m->kernel || strcmp(m->name, "[vdso]") == 0)
		return ORIGIN_KERNEL;
	for (size_t i = 0; i < G_N_ELEMENTS(in_image); i++) {
		if (g_str_has_prefix(m->name, in_image[i]))
			return ORIGIN_IMAGE;
	}
	return ORIGIN_SERVICE;
}

static uint32_t add_module(struct loader *l, const struct batch_module *m)
{
	g_autofree char *key = g_strconcat(m->id, "/", m->name, NULL);
	struct batch *all = l->stock->all;
	bool added;
	uint32_t index = intern_add(l->modules, key, strlen(key), &added);

	if (added) {
		struct batch_module copy = { batch_text(all, m->id), batch_text(all, m->name),
					     m->kernel };
		enum origin origin = origin_of(m);

		g_array_append_val(all->modules, copy);
		g_array_append_val(l->stock->origins, origin);
	}
	return index;
}

static uint32_t add_function(struct loader *l, const struct batch *b,
			     const struct batch_function *f)
{
	uint32_t module = add_module(l, ARRAY_AT(b->modules, struct batch_module, f->module));
	uint64_t key[] = { module, f->start };
	struct batch *all = l->stock->all;
	bool added;
	uint32_t index = intern_add(l->functions, key, sizeof(key), &added);

	if (added)
		g_array_append_vals(all->functions,
				    &(struct batch_function){ module, f->start, "" }, 1);

	/* Generated code may get its name only in a later batch. */
	struct batch_function *kept = ARRAY_AT(all->functions, struct batch_function, index);
	if (!*kept->name)
		kept->name = batch_text(all, f->name);
	return index;
}

/* Gives the stock's number for each of b's nodes. */
static uint32_t *add_nodes(struct loader *l, const struct batch *b)
{
	g_autofree uint32_t *functions = g_new0(uint32_t, b->functions->len + 1);
	uint32_t *nodes = g_new0(uint32_t, b->nodes->len + 1);

	for (guint i = 0; i < b->functions->len; i++)
		functions[i] = add_function(l, b, ARRAY_AT(b->functions, struct batch_function, i));
	for (guint i = 0; i < b->nodes->len; i++) {
		struct batch_node node = *ARRAY_AT(b->nodes, struct batch_node, i);
		bool added;

		node.function = functions[node.function];
		if (node.caller != BATCH_NO_CALLER)
			node.caller = nodes[node.caller];
		nodes[i] = intern_add(l->nodes, &node, sizeof(node), &added);
		if (added)
			g_array_append_val(l->stock->all->nodes, node);
	}
	return nodes;
}

static const char *value_of(const GArray *labels, const char *name)
{
	ARRAY_EACH(const struct batch_label, label, labels) {
		if (strcmp(label->name, name) == 0)
			return label->value;
	}
	return "";
}

/* The stock's sets hold only the process and the thread, in that order. */
static uint32_t add_label_set(struct loader *l, const GArray *labels)
{
	const char *process = value_of(labels, "process"), *thread = value_of(labels, "thread");
	g_autofree char *key = g_strconcat(process, "\n", thread, NULL);
	bool added;
	uint32_t index = intern_add(l->label_sets, key, strlen(key), &added);

	if (added) {
		GArray *set = batch_add_label_set(l->stock->all);

		batch_add_label(l->stock->all, set, "process", process);
		batch_add_label(l->stock->all, set, "thread", thread);
	}
	return index;
}

static void add_samples(struct loader *l, const struct batch *b)
{
	g_autofree uint32_t *nodes = add_nodes(l, b);
	struct batch *all = l->stock->all;

	ARRAY_EACH(const struct batch_sample, in, b->samples) {
		struct batch_sample s = *in;

		s.stack = nodes[s.stack];
		s.label_set = add_label_set(l, b->label_sets->pdata[s.label_set]);
		s.first_count += all->counts->len;
		g_array_append_val(all->samples, s);
	}
	g_array_append_vals(all->counts, b->counts->data, b->counts->len);
	ARRAY_EACH(const struct batch_event, in, b->events) {
		struct batch_event e = *in;

		e.stack = nodes[e.stack];
		e.label_set = add_label_set(l, b->label_sets->pdata[e.label_set]);
		g_array_append_val(all->events, e);
	}
	l->source->samples += b->samples->len;
	l->source->events += b->events->len;
}

static void keep_overhead(struct loader *l, const struct batch *b)
{
	l->source->overhead_samples = b->samples->len;
	g_array_set_size(l->source->overhead, 0);
	ARRAY_EACH(const struct batch_overhead, in, b->overhead) {
		struct batch_overhead o = *in;

		o.kind = batch_text(l->stock->all, o.kind);
		o.stage = o.stage ? batch_text(l->stock->all, o.stage) : NULL;
		g_array_append_val(l->source->overhead, o);
	}
}

static int copy_settings(GBytes *encoded, struct batch **out, struct error *err)
{
	int rc = batch_decode(g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), out, err);

	if (rc < 0)
		return rc;

	struct batch *b = *out;
	GArray *tables[] = { b->modules, b->functions, b->nodes, b->samples, b->counts, b->events };

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		g_array_set_size(tables[i], 0);
	g_ptr_array_set_size(b->label_sets, 0);
	return 0;
}

static bool same_groups(const GArray *a, const GArray *b)
{
	for (guint i = 0; i < MIN(a->len, b->len); i++) {
		if (ARRAY_AT(a, struct batch_group, i)->n_counters !=
		    ARRAY_AT(b, struct batch_group, i)->n_counters)
			return false;
	}
	return a->len == b->len;
}

static int add_batch(void *ctx, const struct recording_entry *entry, struct error *err)
{
	struct loader *l = ctx;
	const struct batch *b = entry->batch;
	int rc = l->stock->all ? 0 : copy_settings(entry->encoded, &l->stock->all, err);

	if (rc < 0)
		return rc;
	if (!same_groups(l->stock->all->groups, b->groups))
		return error_set(err, -EINVAL,
				 "the recordings have unlike counters; make all on one host");
	l->source->rate = b->rate;
	add_samples(l, b);
	if (b->samples->len > l->source->overhead_samples)
		keep_overhead(l, b);
	return 0;
}

static int add_recording(struct loader *l, const char *path, struct error *err)
{
	struct stock *s = l->stock;
	struct recording_damage damage = { 0 };
	struct source source = { .first_sample = s->all ? s->all->samples->len : 0,
				 .first_event = s->all ? s->all->events->len : 0,
				 .overhead = ARRAY_OF(struct batch_overhead) };

	g_array_append_val(s->sources, source);
	l->source = ARRAY_AT(s->sources, struct source, s->sources->len - 1);

	int rc = recording_read(path, add_batch, l, &damage, err);
	if (rc == 0 && (damage.places || !l->source->samples))
		return error_set(err, -EBADMSG, "%s is damaged or has no samples; remove it", path);
	return rc;
}

int stock_load(char **paths, struct stock **out, struct error *err)
{
	g_autoptr(Intern) modules = intern_new(), functions = intern_new();
	g_autoptr(Intern) nodes = intern_new(), label_sets = intern_new();
	g_autoptr(Stock) s = g_new0(struct stock, 1);
	struct loader l = { s, NULL, modules, functions, nodes, label_sets };

	s->sources = ARRAY_OF(struct source);
	s->origins = ARRAY_OF(enum origin);
	for (char **path = paths; *path; path++) {
		int rc = add_recording(&l, *path, err);

		if (rc < 0)
			return rc;
	}
	*out = g_steal_pointer(&s);
	return 0;
}

void stock_free(struct stock *s)
{
	ARRAY_EACH(struct source, source, s->sources)
		g_array_unref(source->overhead);
	g_array_unref(s->sources);
	g_array_unref(s->origins);
	batch_free(s->all);
	g_free(s);
}
