#include "cli/verify/profile.h"

#include <unistd.h>

#include "agent/agent.h"
#include "base/clock.h"
#include "batch/codec.h"
#include "collector/ingest/ingest.h"
#include "collector/query/query.h"

struct session {
	struct store *store;
	struct error *err;
	int rc;
};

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
		s->rc = ingest(s->store, b, len, unix_ns(), &duplicate, s->err);
}

static void on_stopped(void *ctx)
{
}

static void on_duration(uv_timer_t *timer)
{
	agent_stop(timer->data);
	uv_close((uv_handle_t *)timer, NULL);
}

static int run(struct agent *agent, struct workbench *w, int64_t duration_ns, struct truth *during,
	       struct error *err)
{
	uv_timer_t timer = { .data = agent };
	uv_loop_t *loop = uv_default_loop();

	agent_follow(agent, (uint32_t)getpid(), FOLLOW_YES);
	agent_start(agent, loop);
	uv_timer_init(loop, &timer);
	uv_timer_start(&timer, on_duration, (uint64_t)(duration_ns / MS), 0);
	workbench_start(w, ORDER_PROFILED, 0);
	uv_run(loop, UV_RUN_DEFAULT);
	if (uv_loop_close(loop) != 0)
		g_error("a handle was left on the loop");
	return workbench_finish(w, during, err);
}

static void note_window(const struct catalog *c, const struct sampler_info *info, int cpu,
			struct profile *out)
{
	for (guint i = 0; i < info->kinds->len; i++) {
		const struct kind *k = info->kinds->pdata[i];

		if (k->type == c->types->pdata[core_type_of(c->types, cpu)])
			*out = (struct profile){ kind_setting(k), kind_probe_length(k),
						 kind_window_ns(k),
						 kind_probe(k)->pair_ns * info->effective_rate /
							 SECOND };
	}
}

int profile_kernels(struct workbench *w, const struct settings *settings, int64_t duration_ns,
		    struct profile *out, struct error *err)
{
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	g_autoptr(Catalog) catalog = NULL;
	g_autoptr(Store) store = NULL;
	g_autoptr(Agent) agent = NULL;
	int rc = store_open_sqlite(NULL, &store, err);
	struct session s = { store, err };

	if (rc == 0)
		rc = catalog_open(settings, "", &catalog, err);
	if (rc == 0)
		rc = agent_open(&(struct agent_opts){ catalog, true, on_batch, on_stopped, &s },
				&agent, err);
	if (rc != 0)
		return rc;

	struct truth during;
	rc = run(agent, w, duration_ns, &during, err);
	if (rc < 0 || s.rc < 0)
		return MIN(rc, s.rc);
	note_window(catalog, agent_info(agent), workbench_cpu(w), out);
	out->during = during;
	return query_run(store, &(struct query){ "report", params, unix_ns() }, &out->report, err);
}
