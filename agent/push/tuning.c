#include "agent/push/tuning.h"

#include <unistd.h>

#include "agent/host.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "settings/push.h"

static int check(struct tuning *t, const struct settings *local, struct error *err)
{
	unsigned int cpus = (unsigned int)sysconf(_SC_NPROCESSORS_ONLN);

	if (push_apply(local, t->layers, cpus, &t->settings, t->overridden, err) < 0 ||
	    catalog_open(&t->settings, "", &t->catalog, err) < 0)
		return -EINVAL;
	return catalog_check(t->catalog, err);
}

int tuning_choose(const struct settings *local, struct holdings *h, double now, struct tuning **out,
		  struct error *err)
{
	for (;;) {
		g_autoptr(Tuning) t = g_new(struct tuning, 1);

		*t = (struct tuning){ holdings_choose(h, now), json_array() };
		if (check(t, local, err) == 0) {
			*out = g_steal_pointer(&t);
			return 0;
		}
		if (!tuning_refuse(t, h, err))
			return -EINVAL;
	}
}

bool tuning_refuse(const struct tuning *t, struct holdings *h, const struct error *failure)
{
	json_int_t blamed = push_blamed(failure);
	const char *cause = blamed ? strstr(failure->text, ": ") : NULL;

	if (json_array_size(t->layers) == 0)
		return false;
	cause = cause ? cause + 2 : failure->text;
	log_warn("refusing version %" JSON_INTEGER_FORMAT " of the pushed settings: %s",
		 holdings_refuse(h, t->layers, blamed, cause), cause);
	return true;
}

static json_t *labels_of(const struct settings *s)
{
	g_autofree char *cpu_model = host_cpu_model();
	json_t *labels = json_object();
	GHashTableIter it;
	void *name, *value;

	json_object_set_new(labels, "host", json_any_text(settings_host(s)));
	if (cpu_model)
		json_object_set_new(labels, "cpu_model", json_any_text(cpu_model));
	for (g_hash_table_iter_init(&it, s->labels); g_hash_table_iter_next(&it, &name, &value);)
		json_object_set_new(labels, name, json_string(value));
	return labels;
}

json_t *tuning_report(const struct tuning *t, const struct settings *local,
		      const struct holdings *h)
{
	json_t *refused = json_array(), *env_labels = json_array(), *item;
	const char *id;

	json_object_foreach(h->refused, id, item)
		json_array_append_new(refused,
				      json_pack("{sI ss}", "version", integer_at(item, "version"),
						"reason", text_at(item, "reason")));
	ARRAY_EACH(const struct env_label, e, local->env_labels)
		json_array_append_new(env_labels, json_string(e->label));
	ARRAY_EACH(const struct env_label, e, local->pod_labels)
		json_array_append_new(env_labels, json_string(e->label));
	for (const char *const *name = kubernetes_labels; local->node && *name; name++)
		json_array_append_new(env_labels, json_string(*name));
	return json_pack("{so sf sI so sO so sb sb so}", "labels", labels_of(local),
			 "interval_seconds", (double)t->settings.interval_ns / SECOND,
			 "config_version", (json_int_t)t->settings.config_version, "refused",
			 refused, "overridden", t->overridden, "fixed", push_fixed(local),
			 "refuses_pushes", local->refuses_pushes, "has_metrics",
			 local->definitions->len > 0, "env_labels", env_labels);
}

void tuning_free(struct tuning *t)
{
	if (!t)
		return;
	catalog_free(t->catalog);
	settings_clear(&t->settings);
	json_decref(t->layers);
	json_decref(t->overridden);
	g_free(t);
}
