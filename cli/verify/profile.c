#include "cli/verify/profile.h"

#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "base/array.h"
#include "base/clock.h"
#include "batch/codec.h"
#include "collector/ingest/ingest.h"
#include "collector/query/query.h"

struct session {
	struct store *store;
	struct error *err;
	int cpu;
	int rc;
	uint64_t sampling_ns; /* on that CPU */
};

static void add_overhead(struct session *s, const struct batch *b)
{
	ARRAY_EACH(const struct batch_overhead, o, b->overhead) {
		if (o->cpu == s->cpu && strcmp(o->kind, "sampling") == 0)
			s->sampling_ns += o->time_ns;
	}
}

static void on_batch(void *ctx, const struct sealed_batch *sealed)
{
	struct session *s = ctx;
	g_autoptr(Batch) b = NULL;
	size_t len;
	const void *data = g_bytes_get_data(sealed->bytes, &len);
	bool duplicate;

	if (s->rc == 0)
		s->rc = batch_decode(data, len, &b, s->err);
	if (s->rc == 0)
		s->rc = ingest(s->store, b, (struct receipt){ len, unix_ns() }, &duplicate, s->err);
	if (s->rc == 0)
		add_overhead(s, b);
}

static void on_stopped(void *ctx)
{
}

static void on_duration(uv_timer_t *timer)
{
	agent_stop(timer->data);
	uv_close((uv_handle_t *)timer, NULL);
}

static int run(struct agent *agent, struct workbench *w, const struct profile_opts *opts,
	       struct truth *during, struct error *err)
{
	uv_timer_t timer = { .data = agent };
	uv_loop_t *loop = uv_default_loop();

	agent_follow(agent, (uint32_t)getpid(), FOLLOW_YES);
	agent_start(agent, loop);
	uv_timer_init(loop, &timer);
	uv_timer_start(&timer, on_duration, (uint64_t)(opts->duration_ns / MS), 0);
	workbench_start(w, opts->order, 0);
	uv_run(loop, UV_RUN_DEFAULT);
	if (uv_loop_close(loop) != 0)
		g_error("a handle was left on the loop");
	return workbench_finish(w, during, err);
}

int profile_kernels(struct workbench *w, const struct profile_opts *opts, struct store *store,
		    struct profile *out, struct error *err)
{
	g_autoptr(Catalog) catalog = NULL;
	g_autoptr(Agent) agent = NULL;
	struct session s = { store, err, workbench_cpu(w) };
	int rc = catalog_open(opts->settings, "", &catalog, err);

	if (rc == 0)
		rc = agent_open(&(struct agent_opts){ catalog, true, on_batch, on_stopped, &s },
				&agent, err);
	if (rc != 0)
		return rc;

	struct truth during;
	rc = run(agent, w, opts, &during, err);
	if (rc < 0 || s.rc < 0)
		return MIN(rc, s.rc);

	const GPtrArray *kinds = agent_info(agent)->kinds;
	for (guint i = 0; i < kinds->len; i++) {
		const struct kind *k = kinds->pdata[i];

		if (k->type == catalog->types->pdata[core_type_of(catalog->types, s.cpu)])
			*out = (struct profile){ k->by_cycles, kind_setting(k),
						 kind_probe_length(k), kind_window_ns(k),
						 (double)s.sampling_ns /
							 (double)opts->duration_ns };
	}
	out->during = during;
	return 0;
}

int profile_report(struct store *store, const char *name, const char *value, json_t **out,
		   struct error *err)
{
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	struct param param = { name, value };

	g_array_append_val(params, param);
	return query_run(store, &(struct query){ "report", params, unix_ns() }, out, err);
}
