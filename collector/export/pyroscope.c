#include "collector/export/pyroscope.h"

#include <stdlib.h>
#include <string.h>

#include "base/intern.h"
#include "collector/export/pprof.h"
#include "proto/push.pb-c.h"

#define MOST_LABELS 30
#define MOST_STACKS 16000
#define MOST_EVENTS 32
/* A profile this full takes no further stack, however deep, with names of any length. */
#define FULL_BYTES (PYROSCOPE_PROFILE_BYTES / 2)
#define NAME_CHARS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

/* A sample or an event sample. */
struct item {
	uint32_t series, stack, value;
	double amount;
};

struct packer {
	struct reading *reading;
	pyroscope_fn *fn;
	void *ctx;
	GPtrArray *events;  /* as Pyroscope takes their names */
	GPtrArray *series;  /* each a JSON object of labels */
	struct pprof *open; /* or NULL */
	size_t stacks;      /* in it */
	GHashTable *frames; /* a function to its number in it */
};

/* Its own names start with two underscores, and its queries cannot spell other characters. */
static char *plain_name(const char *name)
{
	g_autofree char *plain = g_strcanon(g_strdup(name), NAME_CHARS, '_');

	return g_strconcat(g_ascii_isalpha(*plain) ? "" : "x", plain, NULL);
}

/* Labels of tasks would soon use up its 5,000 series. */
static void add_labels(json_t *to, const GArray *labels)
{
	static const char *const left_out[] = { "service", "container", "pod",
						"process", "thread",    NULL };

	ARRAY_EACH(const struct batch_label, label, labels) {
		g_autofree char *name = plain_name(label->name);
		g_autofree char *value = reading_safe(label->value);

		if (*value && strlen(name) <= READING_MAX_NAME &&
		    !g_strv_contains(left_out, label->name) && !json_object_get(to, name) &&
		    json_object_size(to) < MOST_LABELS)
			json_object_set_new(to, name, json_string(value));
	}
}

static uint32_t *number_series(struct packer *p)
{
	const struct reading *r = p->reading;
	uint32_t *numbers = g_new(uint32_t, r->batch->label_sets->len + 1);
	g_autoptr(Intern) known = intern_new();

	for (guint i = 0; i < r->batch->label_sets->len; i++) {
		g_autofree char *service = reading_safe(r->services->pdata[r->service_of[i]]);
		g_autofree char *host = reading_safe(batch_host(r->batch));
		json_auto_t *labels =
			json_pack("{ss ss ss}", "__name__", "process_cpu", "service_name",
				  *service ? service : "[none]", "host", host);
		bool added;

		add_labels(labels, r->batch->labels);
		add_labels(labels, r->batch->label_sets->pdata[i]);

		g_autofree char *key = json_dumps(labels, JSON_COMPACT);

		numbers[i] = intern_add(known, key, strlen(key), &added);
		if (added)
			g_ptr_array_add(p->series, json_incref(labels));
	}
	return numbers;
}

static int by_series_and_stack(const void *pa, const void *pb)
{
	const struct item *a = pa, *b = pb;

	return a->series != b->series ? COMPARE(a->series, b->series) : COMPARE(a->stack, b->stack);
}

static GArray *list_items(struct packer *p)
{
	const struct batch *b = p->reading->batch;
	g_autofree uint32_t *series = number_series(p);
	GArray *items = ARRAY_OF(struct item);

	ARRAY_EACH(const struct batch_sample, s, b->samples)
		g_array_append_vals(items,
				    &(struct item){ series[s->label_set], s->stack, PPROF_CPU,
						    s->period_us * 1e3 },
				    1);
	ARRAY_EACH(const struct batch_event, e, b->events) {
		const struct reading_counter *c = &p->reading->counters[e->group][e->counter];

		if (c->event < p->events->len)
			g_array_append_vals(items,
					    &(struct item){ series[e->label_set], e->stack,
							    PPROF_FIRST_EVENT + c->event,
							    e->weight * c->scale },
					    1);
	}
	g_array_sort(items, by_series_and_stack);
	return items;
}

static void send_open(struct packer *p, uint32_t series)
{
	g_autoptr(Pprof) pprof = g_steal_pointer(&p->open);
	g_autoptr(GBytes) packed = pprof_gzip(pprof);
	g_autofree char *uuid = g_uuid_string_random();
	Push__Label labels[MOST_LABELS], *each[MOST_LABELS];
	Push__Profile profile = PUSH__PROFILE__INIT, *one_profile = &profile;
	Push__Series one = PUSH__SERIES__INIT, *one_series = &one;
	Push__Request request = PUSH__REQUEST__INIT;
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)p->series->pdata[series], name, value) {
		push__label__init(each[one.n_labels] = &labels[one.n_labels]);
		labels[one.n_labels].name = (char *)name;
		labels[one.n_labels++].value = (char *)json_string_value(value);
	}
	profile.pprof.data = (uint8_t *)g_bytes_get_data(packed, &profile.pprof.len);
	profile.uuid = uuid;
	one.labels = each;
	one.profiles = &one_profile;
	request.series = &one_series;
	one.n_profiles = request.n_series = 1;

	uint8_t *bytes = g_malloc(push__request__get_packed_size(&request));

	p->fn(p->ctx, g_bytes_new_take(bytes, push__request__pack(&request, bytes)),
	      pprof_size(pprof));
	g_hash_table_remove_all(p->frames);
	p->stacks = 0;
}

static uint64_t number_frame(struct packer *p, uint32_t function)
{
	const struct batch *b = p->reading->batch;
	uint32_t module = ARRAY_AT(b->functions, struct batch_function, function)->module;
	const struct batch_module *m = ARRAY_AT(b->modules, struct batch_module, module);
	guint number = GPOINTER_TO_UINT(g_hash_table_lookup(p->frames, GUINT_TO_POINTER(function)));

	if (number)
		return number;

	g_autofree char *name = reading_safe(reading_name(p->reading, function));
	g_autofree char *file = reading_safe(m->name);

	number = (guint)pprof_frame(p->open, &(struct pprof_frame){ name, file, m->id, "" });
	g_hash_table_insert(p->frames, GUINT_TO_POINTER(function), GUINT_TO_POINTER(number));
	return number;
}

static void add_stack(struct packer *p, uint32_t stack, const double *values)
{
	const struct batch *b = p->reading->batch;
	uint64_t frames[BATCH_MAX_DEPTH];
	size_t depth = 0;

	if (!p->open) {
		p->open = pprof_new(b->start_unix_ns, b->duration_ns);
		for (guint i = 0; i < p->events->len; i++)
			pprof_add_event(p->open, p->events->pdata[i]);
	}
	for (uint32_t at = stack; at != BATCH_NO_CALLER && depth < BATCH_MAX_DEPTH;) {
		const struct batch_node *node = ARRAY_AT(b->nodes, struct batch_node, at);

		frames[depth++] = number_frame(p, node->function);
		at = node->caller;
	}
	pprof_add_sample(p->open, &(struct pprof_sample){ frames, depth, values });
	p->stacks++;
}

static void release(void *json)
{
	json_decref(json);
}

void pyroscope_pack(struct reading *r, pyroscope_fn *fn, void *ctx)
{
	g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) series = g_ptr_array_new_with_free_func(release);
	g_autoptr(GHashTable) frames = g_hash_table_new(NULL, NULL);
	struct packer p = { r, fn, ctx, events, series, .frames = frames };
	double values[PPROF_FIRST_EVENT + MOST_EVENTS] = { 0 };

	for (guint i = 0; i < MIN(r->events->len, MOST_EVENTS); i++)
		g_ptr_array_add(events, plain_name(r->events->pdata[i]));

	g_autoptr(GArray) items = list_items(&p);

	for (guint i = 0; i < items->len; i++) {
		const struct item *item = ARRAY_AT(items, struct item, i);
		bool ends_series = i + 1 == items->len || item[1].series != item->series;

		values[PPROF_SAMPLES] += item->value == PPROF_CPU;
		values[item->value] += item->amount;
		if (!ends_series && item[1].stack == item->stack)
			continue;
		add_stack(&p, item->stack, values);
		memset(values, 0, sizeof(values));
		if (ends_series || p.stacks == MOST_STACKS || pprof_size(p.open) > FULL_BYTES)
			send_open(&p, item->series);
	}
}
