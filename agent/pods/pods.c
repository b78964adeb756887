#include "agent/pods/pods.h"

#include "base/clock.h"
#include "base/lock.h"

#define LINGER_NS MINUTE

struct entry {
	struct pod *pod;
	int64_t expires_ns;
};

struct pods {
	const GArray *wanted;
	pthread_mutex_t lock;
	GHashTable *by_uid; /* struct entry */
};

static void entry_free(void *entry)
{
	pod_unref(((struct entry *)entry)->pod);
	g_free(entry);
}

struct pods *pods_new(const GArray *wanted)
{
	struct pods *pods = g_new(struct pods, 1);

	*pods = (struct pods){ wanted, PTHREAD_MUTEX_INITIALIZER,
			       g_hash_table_new_full(g_str_hash, g_str_equal, NULL, entry_free) };
	return pods;
}

static gboolean has_expired(void *uid, void *entry, void *now_ns)
{
	return ((const struct entry *)entry)->expires_ns < *(const int64_t *)now_ns;
}

bool pods_put(struct pods *pods, const json_t *object, bool is_gone, int64_t now_ns)
{
	g_autoptr(Pod) before = pods_find(pods, pod_uid(object));
	g_autoptr(Pod) pod = pod_parse(object, pods->wanted, before);
	struct entry entry = { pod, is_gone ? now_ns + LINGER_NS : INT64_MAX };
	LOCKED(&pods->lock);

	g_hash_table_foreach_remove(pods->by_uid, has_expired, &now_ns);
	if (!before && g_hash_table_size(pods->by_uid) >= PODS_MAX)
		return false;
	g_hash_table_replace(pods->by_uid, pod_ref(pod)->uid, g_memdup2(&entry, sizeof(entry)));
	return true;
}

static void doubt(void *uid, void *entry, void *now_ns)
{
	((struct entry *)entry)->expires_ns = *(const int64_t *)now_ns + LINGER_NS;
}

void pods_doubt(struct pods *pods, int64_t now_ns)
{
	LOCKED(&pods->lock);

	g_hash_table_foreach(pods->by_uid, doubt, &now_ns);
}

struct pod *pods_find(struct pods *pods, const char *uid)
{
	LOCKED(&pods->lock);
	const struct entry *entry = g_hash_table_lookup(pods->by_uid, uid);

	return entry ? pod_ref(entry->pod) : NULL;
}

unsigned int pods_count(struct pods *pods)
{
	LOCKED(&pods->lock);

	return g_hash_table_size(pods->by_uid);
}

void pods_free(struct pods *pods)
{
	if (!pods)
		return;
	g_hash_table_unref(pods->by_uid);
	g_free(pods);
}
