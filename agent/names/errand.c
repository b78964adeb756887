#include "agent/names/errand.h"

#define PATIENCE_US (2 * G_TIME_SPAN_SECOND)
#define MAX_STUCK 64
#define MAX_STUCK_OF_USER 4

struct errand {
	void (*fn)(void *data);
	void *data;
	GDestroyNotify release;
	struct errand_key key;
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

/* One user must not take all the threads. Root is many tenants, in their containers. */
static bool may_start(struct errand_key key)
{
	unsigned int of_user = 0;

	for (const GList *link = stuck.head; link; link = link->next) {
		const struct errand_key *other = &((const struct errand *)link->data)->key;
		bool same_mounts = other->mount_namespace == key.mount_namespace;

		if (other->uid != key.uid || (key.uid == 0 && !same_mounts))
			continue;
		if (same_mounts && other->pid == key.pid && other->device == key.device)
			return false;
		of_user++;
	}
	return stuck.length < MAX_STUCK && of_user < MAX_STUCK_OF_USER;
}

bool errand_run(void (*fn)(void *data), void *data, GDestroyNotify release, struct errand_key key)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
	g_autofree struct errand *e = g_new(struct errand, 1);
	int64_t deadline = g_get_monotonic_time() + PATIENCE_US;
	g_autoptr(GThread) thread = NULL;

	*e = (struct errand){ fn, data, release, key };
	if (may_start(key))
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
