#include "collector/export/reading.h"

#include <string.h>

#include "base/intern.h"
#include "base/text.h"

#define CUT_MARK_BYTES sizeof("…01234567")

static uint32_t number_name(struct intern *numbers, GPtrArray *names, const char *name)
{
	bool added;
	uint32_t number = intern_add(numbers, name, strlen(name), &added);

	if (added && names)
		g_ptr_array_add(names, (void *)name);
	return number;
}

static const char *service_in(const GArray *labels, const char *otherwise)
{
	ARRAY_EACH(const struct batch_label, label, labels) {
		if (strcmp(label->name, "service") == 0)
			otherwise = label->value;
	}
	return otherwise;
}

static void find_services(struct reading *r)
{
	const struct batch *b = r->batch;
	g_autoptr(Intern) numbers = intern_new();

	/* As in the store, the host's own label wins. */
	for (guint i = 0; i < b->label_sets->len; i++)
		r->service_of[i] =
			number_name(numbers, r->services,
				    service_in(b->labels, service_in(b->label_sets->pdata[i], "")));
}

/* A counter's turns are those of all the groups that have it, on one kind of core. */
static void find_counters(struct reading *r)
{
	const GArray *groups = r->batch->groups;
	g_autoptr(Intern) events = intern_new();
	g_autoptr(Intern) cores = intern_new();
	g_autoptr(Intern) pairs = intern_new();
	g_autofree double *turns = g_new0(double, (size_t)groups->len *BATCH_MAX_COUNTERS + 1);

	for (int pass = 0; pass < 2; pass++) {
		for (guint i = 0; i < groups->len; i++) {
			const struct batch_group *g = ARRAY_AT(groups, struct batch_group, i);
			struct reading_counter *counters = r->counters[i];

			for (uint32_t c = 0; c < BATCH_MAX_COUNTERS; c++) {
				counters[c].event = READING_UNSAMPLED;
				if (c >= g->n_counters || !g->ways[c].precision)
					continue;
				counters[c].event = number_name(events, r->events, g->names[c]);

				uint32_t key[] = { number_name(cores, NULL, g->core_type),
						   counters[c].event };
				double *sum = &turns[intern_add(pairs, key, sizeof(key), NULL)];

				if (pass == 0)
					*sum += g->share;
				else
					counters[c].scale = 1 / *sum;
			}
		}
	}
}

struct reading *reading_new(const struct batch *b, const struct index_source *indexes)
{
	struct reading *r = g_new(struct reading, 1);

	*r = (struct reading){ b,
			       g_ptr_array_new(),
			       g_ptr_array_new(),
			       g_new(uint32_t, b->label_sets->len + 1),
			       g_malloc_n(b->groups->len + 1, sizeof(*r->counters)),
			       namer_new(indexes),
			       g_new0(json_t *, b->functions->len + 1) };
	find_services(r);
	find_counters(r);
	return r;
}

const char *reading_name(struct reading *r, uint32_t function)
{
	const struct batch_function *f =
		ARRAY_AT(r->batch->functions, struct batch_function, function);
	const struct batch_module *m = ARRAY_AT(r->batch->modules, struct batch_module, f->module);

	if (*f->name)
		return f->name;
	if (!r->late_names[function])
		r->late_names[function] =
			namer_name(r->namer, &(struct function_name){ "", m->name, f->start, m->id,
								      m->kernel });
	return json_string_value(r->late_names[function]);
}

void reading_free(struct reading *r)
{
	for (guint i = 0; i < r->batch->functions->len; i++)
		json_decref(r->late_names[i]);
	g_free(r->late_names);
	namer_free(r->namer);
	g_free(r->counters);
	g_free(r->service_of);
	g_ptr_array_unref(r->services);
	g_ptr_array_unref(r->events);
	g_free(r);
}

bool reading_is_plain(const char *text)
{
	const char *odd = text;

	while (*odd >= ' ' && *odd <= '~')
		odd++;
	return !*odd && odd - text <= READING_MAX_NAME;
}

char *reading_safe(const char *text)
{
	g_autofree char *safe = reading_is_plain(text) ? g_strdup(text) : text_printable(text);

	if (strlen(safe) <= READING_MAX_NAME)
		return g_steal_pointer(&safe);

	/* Long names mostly differ at their ends, so a hash keeps them apart. */
	const char *end = g_utf8_find_prev_char(safe, safe + READING_MAX_NAME - CUT_MARK_BYTES);

	return g_strdup_printf("%.*s…%08x", (int)(end - safe), safe, g_str_hash(safe));
}
