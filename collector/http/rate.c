#include "collector/http/rate.h"

#include <pthread.h>

#define BURST_S 10

struct limiter {
	struct rate rate;
	pthread_mutex_t lock; /* for what follows */
	GHashTable *full_ns;  /* by key */
	int64_t next_sweep_ns;
};

bool rate_take(struct rate rate, int64_t *full_ns, int64_t now_ns)
{
	int64_t next_ns = MAX(*full_ns, now_ns) + rate.every_ns;

	if (next_ns - now_ns > rate.burst * rate.every_ns)
		return false;
	*full_ns = next_ns;
	return true;
}

struct limiter *limiter_new(int per_second)
{
	struct limiter *l = g_new0(struct limiter, 1);

	l->rate = (struct rate){ SECOND / per_second, (int64_t)per_second * BURST_S };
	l->full_ns = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	pthread_mutex_init(&l->lock, NULL);
	return l;
}

int limiter_per_second(const struct limiter *l)
{
	return (int)(l->rate.burst / BURST_S);
}

static gboolean is_full(void *key, void *full_ns, void *now_ns)
{
	return *(int64_t *)full_ns <= *(int64_t *)now_ns;
}

bool limiter_take(struct limiter *l, const char *key, int64_t now_ns)
{
	pthread_mutex_lock(&l->lock);
	if (now_ns >= l->next_sweep_ns) {
		g_hash_table_foreach_remove(l->full_ns, is_full, &now_ns);
		l->next_sweep_ns = now_ns + SECOND;
	}

	int64_t *full_ns = g_hash_table_lookup(l->full_ns, key);

	if (!full_ns) {
		full_ns = g_new0(int64_t, 1);
		g_hash_table_insert(l->full_ns, g_strdup(key), full_ns);
	}

	bool allowed = rate_take(l->rate, full_ns, now_ns);

	pthread_mutex_unlock(&l->lock);
	return allowed;
}

void limiter_free(struct limiter *l)
{
	g_hash_table_unref(l->full_ns);
	pthread_mutex_destroy(&l->lock);
	g_free(l);
}
