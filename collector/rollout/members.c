#include "collector/rollout/members.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "settings/push.h"

#define USUAL_INTERVAL_NS (10 * SECOND)
#define SILENT_INTERVALS 3
/* What an agent may take to find a collector that is back. */
#define GRACE_NS (15 * SECOND)
#define FORGOTTEN_NS HOUR
#define HALF_LIFE_SECONDS 600
#define MAX_RELEASE_CHARS 64

static void member_free(void *member)
{
	struct member *m = member;

	poll_free(m->poll);
	g_free(m->agent_version);
	g_free(m->upgrade.previous);
	g_free(m->name);
	g_free(m);
}

void members_init(struct members *all)
{
	*all = (struct members){ g_hash_table_new(g_str_hash, g_str_equal),
				 g_ptr_array_new_with_free_func(member_free), .room = 1 };
}

void members_clear(struct members *all)
{
	g_hash_table_unref(all->by_name);
	g_ptr_array_unref(all->all);
}

static size_t bytes_of(const struct member *m)
{
	return sizeof(*m) + strlen(m->name) + (m->poll ? m->poll->bytes : 0);
}

static bool is_full(const struct members *all)
{
	return all->bytes >= all->room * (size_t)MEMBERS_MAX_BYTES;
}

struct member *members_get(struct members *all, const char *name)
{
	struct member *m = g_hash_table_lookup(all->by_name, name);

	if (m || all->all->len >= all->room * MEMBERS_MAX || is_full(all))
		return m;
	m = g_new0(struct member, 1);
	m->name = g_strdup(name);
	m->polled_ns = m->beat_ns = INT64_MIN / 2;
	g_hash_table_insert(all->by_name, m->name, m);
	g_ptr_array_add(all->all, m);
	all->bytes += bytes_of(m);
	return m;
}

int members_take_poll(struct members *all, struct poll *poll, struct instant now, struct error *err)
{
	struct member *m = members_get(all, poll->host);
	size_t held = m && m->poll ? m->poll->bytes : 0;

	if (!m || (poll->bytes > 2 * held && is_full(all))) {
		poll_free(poll);
		return error_set(err, -ENOSPC,
				 "the limit is %u hosts, and %u MiB for what they say",
				 all->room * MEMBERS_MAX, all->room * (MEMBERS_MAX_BYTES >> 20));
	}
	m->witness.restarted |= m->poll && strcmp(m->poll->start, poll->start) != 0;
	/* A new agent has had no time for a batch yet. */
	if (!m->poll || strcmp(m->poll->start, poll->start) != 0)
		m->beat_ns = now.steady_ns;
	all->bytes += poll->bytes - held;
	poll_free(m->poll);
	m->poll = poll;
	m->polled_ns = now.steady_ns;
	m->polled_unix_ns = now.unix_ns;
	return 0;
}

void members_sweep(struct members *all, int64_t now_ns)
{
	for (guint i = all->all->len; i-- > 0;) {
		struct member *m = all->all->pdata[i];

		if (m->witness.is_canary || now_ns - MAX(m->polled_ns, m->beat_ns) < FORGOTTEN_NS)
			continue;
		all->bytes -= bytes_of(m);
		g_hash_table_remove(all->by_name, m->name);
		g_ptr_array_remove_index_fast(all->all, i);
	}
}

static void note_release(struct member *m, const struct beat *beat, int64_t now_ns)
{
	g_free(m->upgrade.previous);
	m->upgrade = (struct upgrade){ m->agent_version, now_ns, m->past_version, m->past };
	m->agent_version = g_strdup(beat->agent_version);
	m->past = (struct vitals){ 0 };
}

void member_remember(struct member *m, const struct beat *beat, int64_t now_ns)
{
	if (strlen(beat->agent_version) > MAX_RELEASE_CHARS)
		return;
	if (g_strcmp0(m->agent_version, beat->agent_version) != 0)
		note_release(m, beat, now_ns);
	if (beat->version == m->upgrade.version)
		vitals_add(&m->upgrade.after, 1, &beat->vitals);
	vitals_add(&m->past,
		   beat->version == m->past_version
			   ? exp2(-beat->vitals.seconds / HALF_LIFE_SECONDS)
			   : 0,
		   &beat->vitals);
	m->past_version = beat->version;
}

int64_t member_interval_ns(const struct member *m)
{
	return m->poll ? m->poll->interval_ns : USUAL_INTERVAL_NS;
}

bool member_is_silent(const struct member *m, int64_t since_ns, int64_t now_ns)
{
	return now_ns - MAX(m->beat_ns, since_ns) >
	       SILENT_INTERVALS * member_interval_ns(m) + GRACE_NS;
}

bool member_is_listening(const struct member *m, int64_t now_ns)
{
	return m->poll && now_ns - m->polled_ns < PUSH_POLL_SECONDS * SECOND + GRACE_NS;
}
