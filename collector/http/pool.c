/* GLib's pools have no bound, and their locks are invisible to TSan. */
#include "collector/http/pool.h"

#include <pthread.h>

struct pool {
	struct pool_opts opts;
	pthread_t *threads;
	unsigned int started;

	pthread_mutex_t lock; /* for what follows */
	pthread_cond_t changed;
	GQueue waiting;
	unsigned int idle;
	bool stopping;
};

static void *work(void *pool)
{
	struct pool *p = pool;

	for (;;) {
		pthread_mutex_lock(&p->lock);
		p->idle++;
		while (!p->stopping && p->waiting.length == 0)
			pthread_cond_wait(&p->changed, &p->lock);
		p->idle--;

		void *job = g_queue_pop_head(&p->waiting);
		bool cancelled = p->stopping;

		pthread_mutex_unlock(&p->lock);
		if (!job)
			return NULL;
		p->opts.run(job, cancelled);
	}
}

/* Gives an errno. */
static int add_worker(struct pool *p)
{
	int failure = pthread_create(&p->threads[p->started], NULL, work, p);

	if (!failure)
		pthread_setname_np(p->threads[p->started++], p->opts.name);
	return failure;
}

int pool_start(const struct pool_opts *opts, struct pool **out, struct error *err)
{
	struct pool *p = g_new(struct pool, 1);

	*p = (struct pool){ .opts = *opts, .threads = g_new(pthread_t, opts->most_workers) };
	pthread_mutex_init(&p->lock, NULL);
	pthread_cond_init(&p->changed, NULL);
	while (p->started < opts->workers) {
		int failure = add_worker(p);

		if (failure) {
			pool_free(p);
			return error_set(err, -failure, "cannot start a thread: %s",
					 g_strerror(failure));
		}
	}
	*out = p;
	return 0;
}

bool pool_push(struct pool *p, void *job)
{
	pthread_mutex_lock(&p->lock);

	bool fits = p->waiting.length < p->opts.max_waiting;

	if (fits) {
		g_queue_push_tail(&p->waiting, job);
		pthread_cond_signal(&p->changed);
	}
	if (p->waiting.length > p->idle && p->started < p->opts.most_workers)
		add_worker(p);
	pthread_mutex_unlock(&p->lock);
	return fits;
}

void pool_cancel(struct pool *p)
{
	pthread_mutex_lock(&p->lock);
	p->stopping = true;
	pthread_cond_broadcast(&p->changed);
	pthread_mutex_unlock(&p->lock);
}

void pool_free(struct pool *p)
{
	if (!p)
		return;
	pool_cancel(p);
	for (unsigned int i = 0; i < p->started; i++)
		pthread_join(p->threads[i], NULL);
	pthread_cond_destroy(&p->changed);
	pthread_mutex_destroy(&p->lock);
	g_free(p->threads);
	g_free(p);
}
