#include "agent/describe.h"

#include <math.h>
#include <string.h>

#include "base/fields.h"
#include "base/log.h"
#include "metrics/latency.h"

#define MOST_METRICS_WARNED_OF 5
#define SHED "its counter was shed, to keep to the budget"

_Static_assert(BIND_MAX_BYTES <= BATCH_MAX_TEXT, "a formula must travel whole");

static struct batch_probe time_probe(const struct kind *k, const struct group_probe *p)
{
	double unit_ns = p->mean.ns_per_unit;

	/* A window of cycles has its length from them too: the PMU stood still in the handlers. */
	return (struct batch_probe){ probe_length(&p->mean, k->by_cycles) * unit_ns,
				     probe_length(&p->error, k->by_cycles) * unit_ns };
}

static void add_group(struct batch *b, const struct kind *k, guint g, const char *core_type)
{
	const struct group_probe *p = &k->probes[g];
	struct batch_group group = {
		.n_counters = kind_group(k, g)->len,
		.share = 1.0 / k->schedule->groups->len,
		.core_type = core_type,
		.probe_ns = time_probe(k, p),
		.window_cycles = k->by_cycles ? (uint64_t)k->window : 0,
	};

	for (uint32_t i = 0; i < group.n_counters; i++) {
		group.names[i] =
			batch_text(b, ((const struct event *)kind_group(k, g)->pdata[i])->name);
		group.probes[i] = (struct batch_probe){ p->mean.counts[i], p->error.counts[i] };
	}
	g_array_append_val(b->groups, group);
}

static void add_kind(struct batch *b, const struct kind *k)
{
	const char *core_type = k->type->hybrid ? batch_text(b, k->type->pmu) : "";

	for (guint g = 0; g < k->schedule->groups->len; g++)
		add_group(b, k, g, core_type);
	for (guint i = 0; i < k->schedule->bindings->len; i++) {
		const struct binding *m = k->schedule->bindings->pdata[i];
		struct batch_metric metric = {
			batch_text(b, m->metric->name),
			batch_text(b, m->text ? m->text : ""),
			batch_text(b, m->metric->unit),
			batch_text(b, m->text ? "" : m->reason),
			core_type,
		};

		g_array_append_val(b->metrics, metric);
	}
	ARRAY_EACH(const struct missing_counter, m, k->schedule->missing) {
		struct batch_missing missing = { batch_text(b, m->name), batch_text(b, m->reason) };

		if (b->missing->len < BATCH_MAX_GROUPS)
			g_array_append_val(b->missing, missing);
	}
}

static void add_latencies(struct batch *b, const struct binding *m, const json_t *sheet,
			  GHashTable *seen)
{
	for (guint i = 0; i < m->latencies->len; i++) {
		const char *event = m->latencies->pdata[i];
		const json_t *mean = member_in_any_case(json_object_get(sheet, "means"), event);

		if (mean && g_hash_table_add(seen, (void *)event) &&
		    b->calibration.latencies->len < BATCH_MAX_LATENCIES)
			g_array_append_vals(b->calibration.latencies,
					    &(struct batch_latency){ batch_text(b, event),
								     json_number_value(mean) },
					    1);
	}
}

void describe_calibration(const struct sampler_info *info, const json_t *sheet, struct batch *b)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	for (guint k = 0; k < info->kinds->len; k++) {
		const struct kind *kind = info->kinds->pdata[k];

		for (guint i = 0; i < kind->schedule->bindings->len; i++) {
			const struct binding *m = kind->schedule->bindings->pdata[i];

			if (m->latencies->len && !*b->cpuid) {
				b->cpuid = batch_text(b, kind->type->cpuid);
				b->calibration.file = batch_text(b, text_at(sheet, "file"));
				b->calibration.cpu = batch_text(b, text_at(sheet, "cpu"));
			}
			add_latencies(b, m, sheet, seen);
		}
	}
}

void describe_to_batch(const struct sampler_info *info, struct batch *b)
{
	const struct kind *first = info->kinds->pdata[0];

	if (b->groups->len == 0) {
		b->engine = engine_names[info->engine];
		b->trigger = first->by_cycles ? "cycles" : "cpu-clock";
		b->effective_rate = info->effective_rate;
		b->event_rate = info->effective_rate * first->events_per_window;
		b->window_ns = llround(kind_window_ns(first));
		b->counts_kernel = true;
		b->probe_ns = time_probe(first, &first->probes[0]);
	}
	b->cpus = MAX(b->cpus, info->cpus->len);
	for (guint i = 0; i < info->kinds->len; i++)
		if (((const struct kind *)info->kinds->pdata[i])->first_group == b->groups->len)
			add_kind(b, info->kinds->pdata[i]);
}

void describe_ways(const struct sampler *sampler, struct batch *b)
{
	const GPtrArray *kinds = sampler_info(sampler)->kinds;

	for (guint i = 0; i < kinds->len; i++) {
		const struct kind *k = kinds->pdata[i];

		for (guint g = 0;
		     g < k->schedule->groups->len && k->first_group + g < b->groups->len; g++) {
			struct batch_way *out =
				ARRAY_AT(b->groups, struct batch_group, k->first_group + g)->ways;

			for (guint c = 0; c < kind_group(k, g)->len; c++) {
				const struct event *event = kind_group(k, g)->pdata[c];
				const struct way *way = way_of(k->ways, event);
				const char *reason = k->sheds_faults && event == kind_faults(k)
							     ? SHED
							     : way->reason;

				out[c] = (struct batch_way){ reason ? NULL : way->precision, reason,
							     sampler_event_weight(sampler, event) };
			}
		}
	}
}

/* Neighbours with one reason share it: "; not a, b (reason)". */
static void put_refusal(GString *line, const char *name, const char *reason, const char *before,
			const char *after)
{
	g_string_append_printf(line, "%s %s", g_strcmp0(reason, before) ? "; not" : ",", name);
	if (g_strcmp0(reason, after) != 0)
		g_string_append_printf(line, " (%s)", reason);
}

static void put_kind(GString *line, const struct kind *k)
{
	g_autoptr(GPtrArray) events = schedule_events(k->schedule);
	const GArray *missing = k->schedule->missing;

	g_string_append_printf(line, " of %s (probe effect %s), counting",
			       kind_length(k, (double)kind_setting(k)).text,
			       kind_length(k, kind_probe_length(k)).text);
	for (guint i = 0; i < events->len; i++)
		g_string_append_printf(line, "%s %s", i ? "," : "",
				       ((const struct event *)events->pdata[i])->name);
	if (k->schedule->groups->len > 1)
		g_string_append_printf(line, " in %u groups", k->schedule->groups->len);
	for (guint i = 0; i < missing->len; i++) {
		const struct missing_counter *m = ARRAY_AT(missing, struct missing_counter, i);

		put_refusal(line, m->name, m->reason, i ? m[-1].reason : NULL,
			    i + 1 < missing->len ? m[1].reason : NULL);
	}
}

char *describe_in_a_line(const struct sampler_info *info, double rate)
{
	GString *line = g_string_new(NULL);

	g_string_printf(line, "engine %s, %g windows a second", engine_names[info->engine], rate);
	for (guint i = 0; i < info->kinds->len; i++) {
		const struct kind *k = info->kinds->pdata[i];

		if (k->type->hybrid)
			g_string_append_printf(line, "; on %s", k->type->pmu);
		put_kind(line, k);
	}
	for (enum engine e = ENGINE_MODULE; e < info->engine; e++) {
		g_autofree char *name = g_strconcat("engine ", engine_names[e], NULL);

		if (info->passed_over[e])
			put_refusal(line, name, info->passed_over[e], info->passed_over[e - 1],
				    info->passed_over[e + 1]);
	}
	return g_string_free(line, FALSE);
}

static void warn_of_metrics(const struct kind *k, const struct settings *s)
{
	guint n = 0;

	for (guint i = 0; i < k->schedule->bindings->len; i++) {
		const struct binding *b = k->schedule->bindings->pdata[i];
		json_auto_t *notes = json_array();
		g_autofree char *lack = binding_lack(
			b, &(struct latency_sources){ .sheets = { s->calibration } }, notes);

		/* The line on the counters covers the standard ones. */
		if (!lack || (b->metric->builtin && s->metrics->len == 0))
			continue;
		if (++n <= MOST_METRICS_WARNED_OF)
			log_warn("%s will be null%s%s: %s", b->metric->name,
				 k->type->hybrid ? " on " : "", k->type->hybrid ? k->type->pmu : "",
				 lack);
	}
	if (n > MOST_METRICS_WARNED_OF)
		log_warn("and so will %u more; saccade metrics says why",
			 n - MOST_METRICS_WARNED_OF);
}

static void warn_of_ways(const struct kind *k)
{
	g_autoptr(GPtrArray) events = schedule_events(k->schedule);

	for (guint i = 0, n = 0; k->events_per_window > 0 && i < events->len; i++) {
		const struct event *event = events->pdata[i];
		const char *reason = way_of(k->ways, event)->reason;

		if (reason && ++n <= MOST_METRICS_WARNED_OF)
			log_warn("%s counts in windows only: %s", event->name, reason);
	}
}

void describe_shortfalls(const struct sampler_info *info, const struct settings *settings)
{
	if (info->plain_reads)
		log_info("this kernel does not tell BPF whether counters ran, so they are pinned");
	for (guint i = 0; i < info->kinds->len; i++) {
		const struct kind *k = info->kinds->pdata[i];
		double probe = kind_probe_length(k);

		if ((double)k->window < 4 * probe)
			log_warn(
				"interrupts take %s with each window of %s, so rates will be uncertain",
				kind_length(k, probe).text,
				kind_length(k, (double)kind_setting(k)).text);
		warn_of_metrics(k, settings);
		warn_of_ways(k);
	}
}
