#include "collector/rollout/poll.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"

#define MAX_INTERVAL_SECONDS 3600
#define OWN_BYTES 1024
#define ITEM_BYTES 48

static char *keep(struct poll *p, const char *text)
{
	p->bytes += 2 * strlen(text) + ITEM_BYTES;
	return g_string_chunk_insert(p->texts, text);
}

static GHashTable *read_set(struct poll *p, const json_t *array)
{
	GHashTable *set = g_hash_table_new(g_str_hash, g_str_equal);

	for (size_t i = 0; i < json_array_size(array); i++)
		g_hash_table_add(set, keep(p, text_of(json_array_get(array, i))));
	return set;
}

static GArray *read_notes(struct poll *p, const json_t *array, const char *key)
{
	GArray *notes = ARRAY_OF(struct poll_note);
	const json_t *item;
	size_t i;

	json_array_foreach(array, i, item) {
		struct poll_note note = { integer_at(item, "version"),
					  keep(p, text_at(item, key)) };

		g_array_append_val(notes, note);
	}
	return notes;
}

int poll_read(const json_t *json, struct poll **out, struct error *err)
{
	json_t *labels = json_object_get(json, "labels"), *value;
	double interval = number_at(json, "interval_seconds");
	const char *name;

	if (!*text_at(labels, "host"))
		return error_set(err, -EBADMSG, "a poll is a JSON object whose labels have a host");
	if (interval <= 0 || interval > MAX_INTERVAL_SECONDS)
		return error_set(err, -EBADMSG, "interval_seconds must be over 0, and %d at most",
				 MAX_INTERVAL_SECONDS);

	struct poll *p = *out = g_new(struct poll, 1);

	*p = (struct poll){ .labels = g_hash_table_new(g_str_hash, g_str_equal),
			    .interval_ns = (int64_t)(interval * SECOND),
			    .version = integer_at(json, "config_version"),
			    .refuses_pushes = flag_at(json, "refuses_pushes"),
			    .has_metrics = flag_at(json, "has_metrics"),
			    .bytes = OWN_BYTES,
			    .texts = g_string_chunk_new(256) };
	json_object_foreach(labels, name, value)
		g_hash_table_insert(p->labels, keep(p, name), keep(p, text_of(value)));
	p->host = poll_label(p, "host");
	p->start = keep(p, text_at(json, "start"));
	p->tag = keep(p, text_at(json, "tag"));
	p->refused = read_notes(p, json_object_get(json, "refused"), "reason");
	p->overridden = read_notes(p, json_object_get(json, "overridden"), "setting");
	p->fixed = read_set(p, json_object_get(json, "fixed"));
	p->env_labels = read_set(p, json_object_get(json, "env_labels"));
	return 0;
}

const char *poll_label(const struct poll *p, const char *name)
{
	const char *value = g_hash_table_lookup(p->labels, name);

	return value ? value : "";
}

const char *poll_note(const GArray *notes, int64_t version)
{
	ARRAY_EACH(const struct poll_note, note, notes) {
		if (note->version == version)
			return note->text;
	}
	return NULL;
}

void poll_free(struct poll *p)
{
	if (!p)
		return;
	g_hash_table_unref(p->labels);
	g_hash_table_unref(p->fixed);
	g_hash_table_unref(p->env_labels);
	g_array_unref(p->refused);
	g_array_unref(p->overridden);
	g_string_chunk_free(p->texts);
	g_free(p);
}
