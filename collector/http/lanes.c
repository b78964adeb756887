#include "collector/http/lanes.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "collector/http/pool.h"

struct lanes {
	struct pool *pools[LANE_COUNT];
	int wake_fd;
	pthread_mutex_t lock;
	GQueue done;
};

static void run_job(void *data, bool cancelled)
{
	struct job *job = data;
	struct lanes *l = job->lanes;

	job->cancelled = cancelled;
	if (!cancelled)
		job->work(job->ctx);
	pthread_mutex_lock(&l->lock);
	g_queue_push_tail(&l->done, job);
	pthread_mutex_unlock(&l->lock);
	eventfd_write(l->wake_fd, 1);
}

static const struct pool_opts plans[LANE_COUNT] = {
	[LANE_INGEST] = { "batches", LANES_INGEST_WORKERS, 512, run_job },
	[LANE_LARGE] = { "large batches", 1, 16, run_job },
	[LANE_QUERY] = { "queries", 2, 32, run_job },
	[LANE_METRICS] = { "scrapes", 1, 32, run_job },
	[LANE_PUSHES] = { "pushes", 1, 32, run_job },
	[LANE_DISK] = { "uploads", 1, LANES_MAX_UPLOADS, run_job },
	[LANE_SYMBOLS] = { "debug files", 1, LANES_MAX_UPLOADS, run_job },
};

int lanes_start(int wake_fd, bool gathers, struct lanes **out, struct error *err)
{
	struct lanes *l = g_new0(struct lanes, 1);
	int rc = 0;

	l->wake_fd = wake_fd;
	pthread_mutex_init(&l->lock, NULL);
	for (int i = 0; rc == 0 && i < LANE_COUNT; i++) {
		struct pool_opts plan = plans[i];

		plan.most_workers =
			gathers && i == LANE_INGEST ? LANES_GATHERING_WORKERS : plan.workers;
		rc = pool_start(&plan, &l->pools[i], err);
	}
	if (rc < 0)
		lanes_free(l);
	else
		*out = l;
	return rc;
}

int lanes_push(struct lanes *l, enum lane lane, struct job *job, struct error *err)
{
	job->lanes = l;
	if (!l->pools[lane])
		return error_set(err, -EBUSY, "the collector is stopping; try again");
	if (!pool_push(l->pools[lane], job))
		return error_set(err, -EBUSY,
				 "the collector is busy: the limit is %u waiting %s; try again",
				 plans[lane].max_waiting, plans[lane].name);
	return 0;
}

void lanes_collect(struct lanes *l)
{
	pthread_mutex_lock(&l->lock);

	GQueue done = l->done;

	g_queue_init(&l->done);
	pthread_mutex_unlock(&l->lock);
	for (struct job *job; (job = g_queue_pop_head(&done));)
		job->done(job->ctx, job->cancelled);
}

void lanes_stop(struct lanes *l)
{
	for (int i = 0; i < LANE_COUNT; i++)
		if (l->pools[i])
			pool_cancel(l->pools[i]);
	for (int i = 0; i < LANE_COUNT; i++)
		pool_free(g_steal_pointer(&l->pools[i]));
	lanes_collect(l);
}

void lanes_free(struct lanes *l)
{
	if (!l)
		return;
	lanes_stop(l);
	pthread_mutex_destroy(&l->lock);
	g_free(l);
}
