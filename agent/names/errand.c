#include "agent/names/errand.h"

#define PATIENCE_US (2 * G_TIME_SPAN_SECOND)
#define MAX_STUCK 32

struct errand {
	void (*fn)(void *data);
	void *data;
	GDestroyNotify release;
	uint64_t key;
	bool done;
};

/* Static, since a stuck thread may wake after all else has been freed. */
static GMutex lock;
static GCond finished;
static GQueue stuck;

static void *run(void *errand)
{
	struct errand *e = errand;

	e->fn(e->data);
	g_mutex_lock(&lock);
	e->done = true;

	bool abandoned = g_queue_remove(&stuck, e);
	g_cond_broadcast(&finished);
	g_mutex_unlock(&lock);
	if (abandoned) {
		e->release(e->data);
		g_free(e);
	}
	return NULL;
}

static int has_other_key(const void *errand, const void *key)
{
	return ((const struct errand *)errand)->key != *(const uint64_t *)key;
}

bool errand_run(void (*fn)(void *data), void *data, GDestroyNotify release, uint64_t key)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
	g_autofree struct errand *e = g_new(struct errand, 1);
	int64_t deadline = g_get_monotonic_time() + PATIENCE_US;
	g_autoptr(GThread) thread = NULL;

	*e = (struct errand){ fn, data, release, key };
	if (stuck.length < MAX_STUCK && !g_queue_find_custom(&stuck, &key, has_other_key))
		thread = g_thread_try_new("saccade-files", run, e, NULL);
	if (!thread) {
		release(data);
		return false;
	}
	while (!e->done && g_cond_wait_until(&finished, &lock, deadline))
		continue;
	if (e->done)
		return true;
	g_queue_push_tail(&stuck, g_steal_pointer(&e));
	return false;
}
