#include "cli/source.h"

#include <string.h>

#include "base/clock.h"
#include "base/labels.h"
#include "base/log.h"
#include "batch/recording.h"
#include "cli/local_symbols.h"
#include "collector/ingest/ingest.h"
#include "collector/query/query.h"

#define PROGRESS_EVERY_NS (200 * MS)

struct loading {
	struct store *store;
	int64_t next_progress_ns;
};

bool source_is_url(const char *where)
{
	return g_ascii_strncasecmp(where, "http://", 7) == 0 ||
	       g_ascii_strncasecmp(where, "https://", 8) == 0;
}

static int load_batch(void *ctx, const struct recording_entry *entry, struct error *err)
{
	struct loading *l = ctx;
	bool duplicate;

	if (monotonic_ns() > l->next_progress_ns) {
		log_progress("reading, %.0f%%", 100 * entry->progress);
		l->next_progress_ns = monotonic_ns() + PROGRESS_EVERY_NS;
	}
	return ingest(l->store, entry->batch,
		      (struct receipt){ g_bytes_get_size(entry->encoded), unix_ns() }, &duplicate,
		      err);
}

static int load(const char *path, struct store **store, bool *partial, struct error *err)
{
	if (store_open_sqlite(NULL, store, err) < 0)
		return -EIO;

	struct loading loading = { *store, monotonic_ns() + PROGRESS_EVERY_NS };
	struct recording_damage damage;
	int rc = recording_read(path, load_batch, &loading, &damage, err);

	log_progress_end();
	if (rc == -ENOENT) {
		g_autofree char *cause = g_strdup(err->text);

		return error_set(err, rc, "%s; name a recording, or a URL that starts with http://",
				 cause);
	}
	if (rc < 0)
		return -EIO;
	*partial |= damage.places > 0;
	if (damage.places > 0)
		log_warn(
			"%s is cut or damaged in %u place%s, and only its whole batches are shown: %s",
			path, damage.places, damage.places == 1 ? "" : "s", damage.first.text);
	return 0;
}

static int load_all(struct source *s, struct error *err)
{
	int rc = s->symbols ? local_symbols_open(s->symbols, &s->names, err) : 0;

	if (rc == 0)
		rc = load(s->where, &s->store, &s->partial, err);
	if (rc == 0 && s->later)
		rc = load(s->later, &s->later_store, &s->partial, err);
	if (rc == 0 && s->names)
		rc = local_symbols_match(s->names,
					 (struct store *[]){ s->store, s->later_store, NULL }, err);
	return rc;
}

int source_ask(struct source *s, const char *name, const GArray *params, json_t **answer,
	       struct error *err)
{
	if (!s->store && source_is_url(s->where))
		return remote_ask(s, name, params, answer, err);

	int rc = s->store ? 0 : load_all(s, err);
	struct index_source indexes = { local_symbols_find, s->names };
	struct query query = { name,          params, unix_ns(), 0, s->names ? &indexes : NULL,
			       s->later_store };

	if (rc == 0)
		rc = query_run(s->store, &query, answer, err);
	if (rc == 0)
		rc = label_tests_check(err);
	if (rc == 0)
		json_object_set_new(*answer, "partial", json_boolean(s->partial));
	return rc;
}

void source_clear(struct source *s)
{
	g_clear_pointer(&s->store, store_close);
	g_clear_pointer(&s->later_store, store_close);
	g_clear_pointer(&s->names, local_symbols_free);
}

int source_read_collector(const GArray *flags, char ***operands, struct source *out,
			  struct error *err)
{
	bool is_given = **operands && source_is_url(**operands);

	*out = (struct source){ is_given ? *(*operands)++ : g_getenv("SACCADE_URL"),
				params_get(flags, "token-file"), params_get(flags, "ca-file") };
	if (!out->where || !source_is_url(out->where))
		return error_set(
			err, -EINVAL,
			"name a collector's URL, like http://127.0.0.1:7470, or set SACCADE_URL");
	return 0;
}
