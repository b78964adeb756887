/* The agent's health as Prometheus metrics. docs/usage.md lists them. */
#include <string.h>

#include "agent/health/health.h"
#include "base/clock.h"
#include "base/text.h"

#define PREFIX "saccade_agent_"

/* Prometheus's own convention tells the type from the name. */
static void declare(GString *out, const char *name, const char *help)
{
	g_string_append_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help,
			       name, g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void put_one(GString *out, const char *name, const char *help, double value)
{
	declare(out, name, help);
	g_string_append_printf(out, PREFIX "%s %.15g\n", name, value);
}

static void put_if_set(GString *out, const char *name, const char *help, double value)
{
	if (value > 0)
		put_one(out, name, help, value);
}

static void put_label(GString *out, char before, const char *name, const char *value)
{
	g_string_append_printf(out, "%c%s=\"", before, name);
	for (const char *c = value; *c; c++) {
		if (strchr("\\\"\n", *c))
			g_string_append_c(out, '\\');
		g_string_append_c(out, *c == '\n' ? 'n' : *c);
	}
	g_string_append_c(out, '"');
}

struct family {
	const char *name, *help;
	const char *label, *detail_label;
	bool of_time;
};

static void put_list(GString *out, struct family f, const struct summary_list *list)
{
	declare(out, f.name, f.help);
	for (const struct summary_entry *e = list->entries; e < list->entries + list->len; e++) {
		g_string_append_printf(out, PREFIX "%s", f.name);
		put_label(out, '{', f.label, e->name);
		if (*e->detail)
			put_label(out, ',', f.detail_label, e->detail);
		g_string_append_printf(out, "} %.15g\n",
				       f.of_time ? (double)e->time_ns / SECOND : (double)e->count);
	}
}

static void put_sums(GString *out, const struct summary *s)
{
	put_list(out,
		 (struct family){ "overhead_seconds_total", "CPU time that profiling took.", "kind",
				  "stage", true },
		 &s->overhead);
	put_list(out,
		 (struct family){ "overhead_operations_total",
				  "Interrupts, or whatever else a kind counts.", "kind", "stage" },
		 &s->overhead);
	put_one(out, "capacity_seconds_total", "CPU time that the host had.", s->capacity_seconds);
	put_one(out, "samples_total", "Samples in sealed batches.", (double)s->samples);
	put_one(out, "event_samples_total", "Event samples in sealed batches.", (double)s->events);
	put_list(out, (struct family){ "losses_total", "What was lost or throttled.", "reason" },
		 &s->losses);
	put_list(out,
		 (struct family){ "governor_steps_total", "Steps taken to keep to a ceiling.",
				  "action", "subject" },
		 &s->steps);
	put_one(out, "batches_sealed_total", "Batches made.", (double)s->batches);
}

static void put_delivery(GString *out, const struct delivery *d)
{
	put_one(out, "batches_delivered_total", "Batches that the collector took.",
		(double)d->delivered);
	put_one(out, "batches_dropped_total", "Batches given up.", (double)d->dropped);
	put_one(out, "batches_waiting", "Batches not yet delivered.", d->waiting);
	put_one(out, "batches_in_memory", "Those of them that are not on disk.", d->in_memory);
	put_one(out, "batches_saving", "Those of them that are on their way there.", d->saving);
	put_one(out, "spool_bytes", "The size of all that waits.", (double)d->spool_bytes);
	declare(out, "drops_total", "Batches given up, by reason.");
	for (enum drop_reason r = 0; r < DROP_REASONS; r++) {
		g_string_append(out, PREFIX "drops_total");
		put_label(out, '{', "reason", drop_reason_names[r]);
		g_string_append_printf(out, "} %.15g\n", (double)d->drops[r]);
	}
	put_one(out, "sent_bytes_total", "Bytes of the batches delivered.",
		(double)d->delivered_bytes);
	put_one(out, "delivery_failures_total", "Uploads that failed or were refused.",
		(double)d->failures);
	put_if_set(out, "last_delivery_timestamp_seconds", "When the collector last took a batch.",
		   (double)d->last_unix_ns / SECOND);
}

static void put_last_batch(GString *out, const struct summary *s)
{
	put_one(out, "rate_hertz", "Windows a second on a busy CPU, as set.", s->rate);
	put_one(out, "effective_rate_hertz",
		"Windows a second, as the budget and the kernel allow.", s->effective_rate);
	put_if_set(out, "budget_cores", "The ceiling on overhead.", s->budget_cores);
	put_one(out, "shed_features", "Features that are off to keep to a ceiling.",
		(double)s->shed.len);
	put_list(out, (struct family){ "feature_shed", "1 for each of those features.", "feature" },
		 &s->shed);
	put_if_set(out, "memory_resident_bytes", "Resident memory.",
		   (double)s->memory.resident_bytes);
	put_if_set(out, "memory_peak_bytes", "The most that has been resident.",
		   (double)s->memory.peak_bytes);
	put_if_set(out, "memory_bpf_bytes", "Memory in BPF maps.", (double)s->memory.bpf_bytes);
	put_if_set(out, "memory_limit_bytes", "The ceiling on memory.",
		   (double)s->memory.limit_bytes);
}

static void put_run(GString *out, const struct health *h)
{
	/* Whoever knows all of it can send batches that make this host's pass for duplicates. */
	g_autofree char *run = text_hex(h->run_id, h->is_public ? 4 : sizeof(h->run_id));

	declare(out, "run_info", "What this start's batches are known by.");
	g_string_append_printf(out, PREFIX "run_info{run=\"%s\"} 1\n", run);
}

char *health_exposition(const struct health *h, int64_t now_ns)
{
	g_autofree char *complaints = health_complaints(h, now_ns);
	GString *out = g_string_new(NULL);

	declare(out, "info", "The agent's version and engine.");
	g_string_append(out, PREFIX "info");
	put_label(out, '{', "version", SACCADE_VERSION);
	put_label(out, ',', "engine", h->engine);
	g_string_append(out, "} 1\n");
	put_one(out, "healthy", "1 if /healthz has no complaint.", !complaints);
	put_sums(out, &h->sealed);
	put_delivery(out, &h->delivery);
	if (h->sealed.batches) {
		put_run(out, h);
		put_last_batch(out, &h->sealed);
	}
	return g_string_free(out, FALSE);
}
