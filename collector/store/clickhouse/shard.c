#include "collector/store/clickhouse/shard.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"

#define PROBE_NS (5 * SECOND)
/* Seconds of delay from which a replica is behind, and under which it is level again. */
#define BEHIND_S 10
#define LEVEL_S 2
#define QUORUM_MS 10000
#define QUORUM_PATIENCE_NS (3 * SECOND)

/*
 * One insert is one part, so that a batch is there whole or not at all. The server's own search
 * for repeated blocks could drop a retry in favour of a part that only a dead replica has.
 */
#define INSERTING                                                                                  \
	"&max_insert_block_size=100000000&min_insert_block_size_rows=100000000"                    \
	"&min_insert_block_size_bytes=1073741824&insert_deduplicate=%d&insert_quorum=%zu"          \
	"&insert_quorum_timeout=" G_STRINGIFY(QUORUM_MS)

enum writing {
	NO_INSERT,
	ON_ONE,
	ON_ALL,
};

void ch_shard_init(struct ch_shard *sh, size_t number, char *const *urls,
		   const struct ch_login *login)
{
	*sh = (struct ch_shard){ number, .lock = PTHREAD_MUTEX_INITIALIZER };
	for (; *urls; urls++) {
		struct ch_replica *r = &sh->replicas[sh->n_replicas++];

		ch_endpoint_init(&r->endpoint, *urls, login);
		r->standing = STANDING_LEVEL;
	}
}

void ch_shard_clear(struct ch_shard *sh)
{
	for (size_t i = 0; i < sh->n_replicas; i++)
		ch_endpoint_clear(&sh->replicas[i].endpoint);
	pthread_mutex_destroy(&sh->lock);
}

static void set_standing(struct ch_shard *sh, struct ch_replica *r, enum standing now,
			 const char *why)
{
	LOCKED(&sh->lock);

	r->is_away = now == STANDING_AWAY;
	if (now == STANDING_AWAY)
		g_strlcpy(r->why.text, why, sizeof(r->why.text));
	if (atomic_exchange(&r->standing, now) == now)
		return;
	if (now == STANDING_LEVEL)
		log_info("the replica %s is in use again", r->endpoint.url);
	else
		log_warn("batches of shard %zu are acknowledged without the replica %s: %s",
			 sh->number + 1, r->endpoint.url, why);
}

/* A shard's only server is tried each time, since there is no other to turn to. */
void ch_shard_mark_away(struct ch_shard *sh, struct ch_replica *r, const struct error *why)
{
	if (sh->n_replicas > 1)
		set_standing(sh, r, STANDING_AWAY, why->text);
}

struct integers {
	int64_t *out;
	size_t n;
};

static bool take_integers(void *integers, const struct field *row)
{
	const struct integers *all = integers;

	for (size_t i = 0; i < all->n; i++)
		all->out[i] = row[i].i;
	return true;
}

void ch_shard_probe(struct ch_shard *sh, struct ch_replica *r)
{
	int64_t found[3] = { 0 };
	struct error err;
	struct ch_statement st = {
		"SELECT count(), toInt64(max(is_readonly OR is_session_expired)),"
		" toInt64(max(absolute_delay)) FROM system.replicas WHERE database = currentDatabase()",
		.deadline_ns = monotonic_ns() + PROBE_NS,
		.types = "iii",
		take_integers,
		&(struct integers){ found, 3 },
	};

	if (ch_endpoint_run(&r->endpoint, &st, &err) < 0)
		ch_shard_mark_away(sh, r, &err);
	else if (found[0] == 0)
		set_standing(sh, r, STANDING_AWAY, "it has none of the store's tables");
	else if (found[1])
		set_standing(sh, r, STANDING_CUT_OFF, "it has no session with ZooKeeper");
	else if (found[2] >= (r->standing == STANDING_LEVEL ? BEHIND_S : LEVEL_S))
		set_standing(sh, r, STANDING_BEHIND, "it is behind the others");
	else
		set_standing(sh, r, STANDING_LEVEL, NULL);
}

static size_t best_of(const struct ch_shard *sh)
{
	size_t best = 0;

	for (size_t i = 1; i < sh->n_replicas; i++)
		best = sh->replicas[i].standing > sh->replicas[best].standing ? i : best;
	return best;
}

bool ch_shard_is_behind(const struct ch_shard *sh)
{
	enum standing best = sh->replicas[best_of(sh)].standing;

	return best == STANDING_BEHIND || best == STANDING_CUT_OFF;
}

static size_t count_level(const struct ch_shard *sh)
{
	size_t level = 0;

	for (size_t i = 0; i < sh->n_replicas; i++)
		level += sh->replicas[i].standing == STANDING_LEVEL;
	return level;
}

struct ch_session ch_begin(struct ch_shard *sh, int seconds, const atomic_bool *stop)
{
	return (struct ch_session){ sh, monotonic_ns() + seconds * SECOND, stop, "",
				    &sh->replicas[best_of(sh)] };
}

void ch_fail(struct ch_session *s, int rc, const char *fmt, ...)
{
	va_list values;

	if (s->rc < 0)
		return;
	va_start(values, fmt);
	g_vsnprintf(s->why.text, sizeof(s->why.text), fmt, values);
	va_end(values);
	s->rc = rc;
}

int ch_end(const struct ch_session *s, struct error *err)
{
	return s->rc < 0 ? error_set(err, s->rc, "%s", s->why.text) : 0;
}

/* Before release 20.10, a table takes one insert with a quorum at a time. */
static int try_replica(struct ch_session *s, struct ch_statement *st, enum writing writing,
		       struct error *err)
{
	size_t level = writing == ON_ALL ? count_level(s->shard) : 0;
	size_t quorum = level > 1 && s->replica->standing == STANDING_LEVEL ? level : 0;
	g_autoptr(GString) settings = g_string_new(s->settings);
	int64_t until_ns = monotonic_ns() + QUORUM_PATIENCE_NS;
	int rc;

	if (writing != NO_INSERT)
		g_string_append_printf(settings, INSERTING "%s", quorum > 0, quorum,
				       s->replica->is_current ? "&async_insert=0" : "");
	st->settings = settings->str;
	st->is_once = s->is_pinned && writing != NO_INSERT;
	st->is_away = s->is_pinned ? NULL : &s->replica->is_away;
	while ((rc = ch_endpoint_run(&s->replica->endpoint, st, err)) == -EAGAIN &&
	       monotonic_ns() < until_ns)
		g_usleep((gulong)g_random_int_range(5000, 40000));
	st->settings = NULL;
	return rc == -EAGAIN ? -EHOSTDOWN : rc;
}

/* Whether another try could go better: with another replica, or with a smaller quorum. */
static bool regroup(struct ch_session *s, size_t level)
{
	struct ch_shard *sh = s->shard;
	struct ch_replica *tried = s->replica;

	if (s->is_pinned || sh->n_replicas == 1)
		return false;
	for (struct ch_replica *r = sh->replicas; r < sh->replicas + sh->n_replicas; r++)
		if (r->standing != STANDING_AWAY)
			ch_shard_probe(sh, r);
	s->replica = &sh->replicas[best_of(sh)];
	return s->replica != tried || count_level(sh) < level;
}

static void run(struct ch_session *s, struct ch_statement *st, enum writing writing)
{
	struct error err;
	int rc = 0;

	st->outside = s->outside;
	st->deadline_ns = s->deadline_ns;
	st->stop = s->stop;
	st->row_lock = s->row_lock;
	for (size_t tries = 0; s->rc == 0 && tries < s->shard->n_replicas; tries++) {
		size_t level = count_level(s->shard);

		if (s->replica->standing == STANDING_AWAY && !s->is_pinned) {
			LOCKED(&s->shard->lock);

			rc = error_set(&err, -EHOSTDOWN, "%s", s->replica->why.text);
		} else {
			rc = try_replica(s, st, writing, &err);
		}
		if (rc != -EHOSTDOWN || st->rows || !regroup(s, level))
			break;
	}
	if (rc < 0)
		ch_fail(s, rc, "ClickHouse, shard %zu: %s", s->shard->number + 1, err.text);
}

#define FORMATTED(text, last)                                                                      \
	va_list values;                                                                            \
	va_start(values, last);                                                                    \
	g_autofree char *(text) = g_strdup_vprintf(last, values);                                  \
	va_end(values)

void ch_select(struct ch_session *s, const char *types, ch_row_fn *fn, void *ctx, const char *fmt,
	       ...)
{
	FORMATTED(sql, fmt);

	run(s, &(struct ch_statement){ sql, .types = types, fn, ctx }, NO_INSERT);
}

void ch_integers(struct ch_session *s, int64_t *out, size_t n, const char *fmt, ...)
{
	g_autofree char *types = g_strnfill(n, 'i');
	FORMATTED(sql, fmt);

	memset(out, 0, n * sizeof(*out));
	ch_select(s, types, take_integers, &(struct integers){ out, n }, "%s", sql);
}

int64_t ch_integer(struct ch_session *s, const char *fmt, ...)
{
	int64_t found;
	FORMATTED(sql, fmt);

	ch_integers(s, &found, 1, "%s", sql);
	return found;
}

bool ch_take_number(void *vector, const struct field *row)
{
	VECTOR_ADD(vector, uint64_t, row->u);
	return true;
}

bool ch_take_text(void *array, const struct field *row)
{
	g_ptr_array_add(array, g_strdup(row->s));
	return true;
}

void ch_exec(struct ch_session *s, const char *fmt, ...)
{
	FORMATTED(sql, fmt);

	run(s, &(struct ch_statement){ sql }, NO_INSERT);
}

void ch_write(struct ch_session *s, const char *fmt, ...)
{
	FORMATTED(sql, fmt);

	run(s, &(struct ch_statement){ sql }, ON_ALL);
}

void ch_insert(struct ch_session *s, const char *table_and_columns,
	       const struct vector *const *pieces, size_t n, bool with_quorum)
{
	g_autofree char *sql =
		g_strdup_printf("INSERT INTO %s FORMAT RowBinary", table_and_columns);
	size_t bytes = 0;

	for (size_t i = 0; i < n; i++)
		bytes += pieces[i]->len;
	if (bytes)
		run(s, &(struct ch_statement){ sql, .pieces = pieces, n },
		    with_quorum ? ON_ALL : ON_ONE);
}
