/* Each host, over all the runs of its agent. */
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "collector/query/arrivals.h"
#include "collector/query/ceilings.h"

struct host {
	json_t *latest; /* what its last run says */
	double batches, unreported, samples, overhead_ns, capacity_ns;
	double budget_ns, budgeted_overhead_ns; /* of its runs that had a budget */
};

static void host_free(void *host)
{
	json_decref(((struct host *)host)->latest);
	g_free(host);
}

static json_t *describe(const struct run *run)
{
	json_t *cpu_model = json_object_get(run->labels, "cpu_model");

	return json_pack("{ss ss sf sf sf sI sI sf sI sO? ss ss sO}", "host", run->host, "engine",
			 run->engine, "rate", run->rate, "effective_rate", run->effective_rate,
			 "event_rate", run->event_rate, "config_version",
			 (json_int_t)run->config_version, "window_ns", (json_int_t)run->window_ns,
			 "probe_ns", run->probe_ns, "cpus", (json_int_t)run->cpus, "cpu_model",
			 cpu_model, "agent_version", run->agent_version, "last_seen",
			 format_time(run->end_ns).text, "labels", run->labels);
}

static json_t *describe_ceilings(const struct run *run)
{
	return json_pack(
		"{sb so sO so}", "paused", run->effective_rate == 0, "budget",
		budget_to_json(run->budget_cores, 100 * run->budget_cores / (double)run->cpus),
		"shed", run->shed, "memory", memory_to_json(&run->memory));
}

/* 19 rather than 19.0, for readers that mind. */
static void make_whole(json_t *object, const char *key)
{
	double value = json_number_value(json_object_get(object, key));

	if (value == floor(value))
		json_object_set_new(object, key, json_count(value));
}

static void add_run(void *ctx, const struct run *run)
{
	GTree *hosts = ctx;
	struct host *h = g_tree_lookup(hosts, run->host);

	if (!h)
		g_tree_insert(hosts, g_strdup(run->host), h = g_new0(struct host, 1));
	json_decref(h->latest);
	h->latest = describe(run);
	json_object_update_new(h->latest, describe_ceilings(run));
	make_whole(h->latest, "rate");
	make_whole(h->latest, "effective_rate");
	make_whole(h->latest, "event_rate");
	h->batches += (double)run->batches;
	/* The batches that the agent gave up are among the gaps, unless they came first. */
	if (!run->postmarked)
		h->unreported += (double)MAX(run->gaps, run->batches_dropped);
	h->samples += run->samples;
	h->overhead_ns += run->overhead_ns;
	h->capacity_ns += run->capacity_ns;
	h->budget_ns += run->budget_cores * run->capacity_ns / (double)run->cpus;
	h->budgeted_overhead_ns += run->budget_cores > 0 ? run->overhead_ns : 0;
}

struct listing {
	struct arrivals *arrivals;
	json_t *hosts;
};

static gboolean append_host(void *name, void *host, void *listing)
{
	const struct host *h = host;
	const struct listing *l = listing;

	json_object_update_new(h->latest,
			       json_pack("{so so sf sb}", "batches", json_count(h->batches),
					 "samples", json_count(h->samples), "overhead_percent",
					 100 * h->overhead_ns / h->capacity_ns, "over_budget",
					 h->budgeted_overhead_ns > h->budget_ns));
	json_object_update_new(h->latest, arrivals_of_host(l->arrivals, name, h->unreported));
	json_array_append(l->hosts, h->latest);
	return FALSE;
}

int answer_fleet(const struct question *q, json_t *answer, struct error *err)
{
	g_autoptr(GTree) hosts = g_tree_new_full(text_key_order, NULL, g_free, host_free);
	g_autoptr(Arrivals) arrivals = NULL;
	int rc = q->store->ops->runs(q->store, q->selection, add_run, hosts, err);

	if (rc < 0 || (rc = arrivals_read(q, &arrivals, err)) < 0)
		return rc;

	struct listing listing = { arrivals, json_array() };
	g_tree_foreach(hosts, append_host, &listing);
	json_object_set_new(answer, "hosts", listing.hosts);
	json_object_set_new(answer, "other_hosts", arrivals_of_others(arrivals));
	return add_cross_checks(q, answer, err);
}
