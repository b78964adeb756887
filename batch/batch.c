#include "batch/batch.h"

#include <string.h>

#include "base/clock.h"

const char *verdict_name(enum verdict v)
{
	static const char *const names[VERDICT_COUNT] = {
		[VERDICT_KEPT] = "kept",
		[VERDICT_CROSSED] = "crossed",
		[VERDICT_CROSSED_MODULE] = "crossed",
		[VERDICT_UNOPENED] = "unopened",
		[VERDICT_SWITCHED] = "switched",
		[VERDICT_TOO_SHORT] = "too_short",
		[VERDICT_TOO_LONG] = "too_long",
		[VERDICT_COUNTERS_STOPPED] = "counters_stopped",
		[VERDICT_INTERRUPTED] = "interrupted",
		[VERDICT_OTHER] = "other",
	};

	return names[v];
}

struct batch *batch_new(void)
{
	struct batch *b = g_new0(struct batch, 1);

	b->agent_version = b->engine = b->trigger = b->cpuid = "";
	b->calibration = (struct batch_calibration){ "", "", ARRAY_OF(struct batch_latency) };
	b->totals = (struct batch_totals){ g_ptr_array_new(), ARRAY_OF(struct batch_total), "" };
	b->groups = ARRAY_OF(struct batch_group);
	b->missing = ARRAY_OF(struct batch_missing);
	b->metrics = ARRAY_OF(struct batch_metric);
	b->labels = ARRAY_OF(struct batch_label);
	b->label_sets = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
	b->modules = ARRAY_OF(struct batch_module);
	b->functions = ARRAY_OF(struct batch_function);
	b->nodes = ARRAY_OF(struct batch_node);
	b->samples = ARRAY_OF(struct batch_sample);
	b->counts = ARRAY_OF(uint64_t);
	b->events = ARRAY_OF(struct batch_event);
	b->overhead = ARRAY_OF(struct batch_overhead);
	b->losses = ARRAY_OF(struct batch_loss);
	b->steps = ARRAY_OF(struct batch_step);
	b->shed = g_ptr_array_new();
	b->texts = g_string_chunk_new(16384);
	return b;
}

void batch_free(struct batch *b)
{
	if (!b)
		return;

	GArray *arrays[] = { b->groups, b->missing,     b->metrics,
			     b->labels, b->modules,     b->functions,
			     b->nodes,  b->samples,     b->counts,
			     b->events, b->overhead,    b->losses,
			     b->steps,  b->totals.rows, b->calibration.latencies };

	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
		g_array_unref(arrays[i]);
	g_ptr_array_unref(b->label_sets);
	g_ptr_array_unref(b->shed);
	g_ptr_array_unref(b->totals.names);
	g_string_chunk_free(b->texts);
	g_free(b);
}

const char *batch_text(struct batch *b, const char *text)
{
	size_t len = strnlen(text, BATCH_MAX_TEXT + 4);
	g_autofree char *mended =
		g_utf8_validate_len(text, len, NULL) ? NULL : g_utf8_make_valid(text, (gssize)len);
	const char *valid = mended ? mended : text;

	len = mended ? strlen(mended) : len;
	if (len > BATCH_MAX_TEXT)
		len = (size_t)(g_utf8_prev_char(valid + BATCH_MAX_TEXT + 1) - valid);
	b->text_bytes += len;
	return g_string_chunk_insert_len(b->texts, valid, (gssize)len);
}

void batch_add_label(struct batch *b, GArray *labels, const char *name, const char *value)
{
	struct batch_label label = { batch_text(b, name), batch_text(b, value) };

	g_array_append_val(labels, label);
}

GArray *batch_add_label_set(struct batch *b)
{
	GArray *set = ARRAY_OF(struct batch_label);

	g_ptr_array_add(b->label_sets, set);
	return set;
}

void batch_add_loss(struct batch *b, const char *reason, uint64_t count, bool samples)
{
	if (count == 0)
		return;

	struct batch_loss loss = { batch_text(b, reason), count, samples };
	g_array_append_val(b->losses, loss);
}

struct batch_probe batch_time_probe(const struct batch *b, const struct batch_group *g)
{
	return g->probe_ns.mean > 0 ? g->probe_ns : b->probe_ns;
}

const char *batch_host(const struct batch *b)
{
	ARRAY_EACH(const struct batch_label, label, b->labels) {
		if (strcmp(label->name, "host") == 0 && *label->value)
			return label->value;
	}
	return NULL;
}

uint64_t *batch_exact_times(const struct batch *b)
{
	uint64_t *ns = g_new0(uint64_t, b->label_sets->len + 1);

	ARRAY_EACH(const struct batch_total, t, b->totals.rows) {
		if (strcmp(b->totals.names->pdata[t->name], TOTAL_CPU) == 0)
			ns[t->label_set] = t->amount;
	}
	return ns;
}

void batch_end_after(struct batch *b, int64_t duration_ns)
{
	b->duration_ns = MAX(duration_ns, 1);
	ARRAY_EACH(const struct batch_sample, s, b->samples)
		b->duration_ns = MAX(b->duration_ns, (int64_t)s->time_us * US);
	ARRAY_EACH(const struct batch_event, e, b->events)
		b->duration_ns = MAX(b->duration_ns, (int64_t)e->time_us * US);
}

uint64_t batch_samples_at_stake(const struct batch *b)
{
	uint64_t n = b->samples->len;

	ARRAY_EACH(const struct batch_loss, loss, b->losses)
		n += loss->samples ? loss->count : 0;
	return n;
}

size_t batch_bytes(const struct batch *b)
{
	GArray *arrays[] = { b->groups, b->modules, b->functions, b->nodes,      b->samples,
			     b->counts, b->events,  b->overhead,  b->totals.rows };
	size_t bytes = b->text_bytes;

	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
		bytes += (size_t)arrays[i]->len * g_array_get_element_size(arrays[i]);
	return bytes;
}
