/* The agent's health as Prometheus metrics. docs/usage.md lists them. */
#include "agent/health/health.h"
#include "base/clock.h"
#include "base/prometheus.h"
#include "base/text.h"

static void put_if_set(GString *out, const char *name, const char *help, double value)
{
	if (value > 0)
		prometheus_put_one(out, name, help, value);
}

struct family {
	const char *name, *help;
	const char *label, *detail_label;
	bool of_time;
};

static void put_list(GString *out, struct family f, const struct summary_list *list)
{
	prometheus_declare(out, f.name, f.help);
	for (const struct summary_entry *e = list->entries; e < list->entries + list->len; e++)
		prometheus_put(out, f.name,
			       *e->detail ? LABELS(f.label, e->name, f.detail_label, e->detail)
					  : LABELS(f.label, e->name),
			       f.of_time ? (double)e->time_ns / SECOND : (double)e->count);
}

static void put_sums(GString *out, const struct summary *s)
{
	put_list(out,
		 (struct family){ "agent_overhead_seconds_total", "CPU time that profiling took.",
				  "kind", "stage", true },
		 &s->overhead);
	put_list(out,
		 (struct family){ "agent_overhead_operations_total",
				  "Interrupts, or whatever else a kind counts.", "kind", "stage" },
		 &s->overhead);
	prometheus_put_one(out, "agent_capacity_seconds_total", "CPU time that the host had.",
			   s->capacity_seconds);
	prometheus_put_one(out, "agent_samples_total", "Samples in sealed batches.",
			   (double)s->samples);
	prometheus_put_one(out, "agent_event_samples_total", "Event samples in sealed batches.",
			   (double)s->events);
	put_list(out,
		 (struct family){ "agent_losses_total", "What was lost or throttled.", "reason" },
		 &s->losses);
	put_list(out,
		 (struct family){ "agent_governor_steps_total", "Steps taken to keep to a ceiling.",
				  "action", "subject" },
		 &s->steps);
	prometheus_put_one(out, "agent_batches_sealed_total", "Batches made.", (double)s->batches);
}

static void put_delivery(GString *out, const struct delivery *d)
{
	prometheus_put_one(out, "agent_batches_delivered_total", "Batches that the collector took.",
			   (double)d->delivered);
	prometheus_put_one(out, "agent_batches_dropped_total", "Batches given up.",
			   (double)d->dropped);
	prometheus_put_one(out, "agent_batches_waiting", "Batches not yet delivered.", d->waiting);
	prometheus_put_one(out, "agent_batches_in_memory", "Those of them that are not on disk.",
			   d->in_memory);
	prometheus_put_one(out, "agent_batches_saving",
			   "Those of them that are on their way there.", d->saving);
	prometheus_put_one(out, "agent_spool_bytes", "The size of all that waits.",
			   (double)d->spool_bytes);
	prometheus_declare(out, "agent_drops_total", "Batches given up, by reason.");
	for (enum drop_reason r = 0; r < DROP_REASONS; r++)
		prometheus_put(out, "agent_drops_total", LABELS("reason", drop_reason_names[r]),
			       (double)d->drops[r]);
	prometheus_put_one(out, "agent_sent_bytes_total", "Bytes of the batches delivered.",
			   (double)d->delivered_bytes);
	prometheus_put_one(out, "agent_delivery_failures_total",
			   "Uploads that failed or were refused.", (double)d->failures);
	put_if_set(out, "agent_last_delivery_timestamp_seconds",
		   "When the collector last took a batch.", (double)d->last_unix_ns / SECOND);
}

static void put_last_batch(GString *out, const struct summary *s)
{
	prometheus_put_one(out, "agent_rate_hertz", "Windows a second on a busy CPU, as set.",
			   s->rate);
	prometheus_put_one(out, "agent_effective_rate_hertz",
			   "Windows a second, as the budget and the kernel allow.",
			   s->effective_rate);
	put_if_set(out, "agent_budget_cores", "The ceiling on overhead.", s->budget_cores);
	prometheus_put_one(out, "agent_shed_features",
			   "Features that are off to keep to a ceiling.", (double)s->shed.len);
	put_list(
		out,
		(struct family){ "agent_feature_shed", "1 for each of those features.", "feature" },
		&s->shed);
	put_if_set(out, "agent_memory_resident_bytes", "Resident memory.",
		   (double)s->memory.resident_bytes);
	put_if_set(out, "agent_memory_peak_bytes", "The most that has been resident.",
		   (double)s->memory.peak_bytes);
	put_if_set(out, "agent_memory_bpf_bytes", "Memory in BPF maps.",
		   (double)s->memory.bpf_bytes);
	put_if_set(out, "agent_memory_limit_bytes", "The ceiling on memory.",
		   (double)s->memory.limit_bytes);
}

static void put_run(GString *out, const struct health *h)
{
	/* Whoever knows all of it can send batches that make this host's pass for duplicates. */
	g_autofree char *run = text_hex(h->run_id, h->is_public ? 4 : sizeof(h->run_id));

	prometheus_declare(out, "agent_run_info", "What this start's batches are known by.");
	prometheus_put(out, "agent_run_info", LABELS("run", run), 1);
}

char *health_exposition(const struct health *h, int64_t now_ns)
{
	g_autofree char *complaints = health_complaints(h, now_ns);
	GString *out = g_string_new(NULL);

	prometheus_declare(out, "agent_info", "The agent's version and engine.");
	prometheus_put(out, "agent_info", LABELS("version", SACCADE_VERSION, "engine", h->engine),
		       1);
	prometheus_put_one(out, "agent_healthy", "1 if /healthz has no complaint.", !complaints);
	put_sums(out, &h->sealed);
	put_delivery(out, &h->delivery);
	if (h->sealed.batches) {
		put_run(out, h);
		put_last_batch(out, &h->sealed);
	}
	return g_string_free(out, FALSE);
}
