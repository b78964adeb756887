#include "cli/local_symbols.h"

#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "cli/walk.h"
#include "collector/names/reader.h"

struct candidate {
	char *path;
	struct debug_file file;
};

struct local_symbols {
	GArray *candidates;
	GHashTable *wanted;  /* the IDs in the recording */
	GHashTable *indexes; /* by ID */
	int rc;
	struct error why;
};

static void note_file(void *ctx, const struct walked *w)
{
	struct local_symbols *l = ctx;
	struct candidate c = { 0 };

	if (w->fd >= 0)
		c.file = debug_file_survey(w->fd);

	const char *fault = w->reason ? w->reason : debug_file_fault(&c.file);
	if (!fault) {
		c.path = g_strdup(w->path);
		g_array_append_val(l->candidates, c);
	} else if (w->named && l->rc == 0) {
		l->rc = error_set(&l->why, -EIO, "cannot take symbols from %s: %s", w->path, fault);
	} else if (w->reason && !w->named) {
		log_warn("cannot take symbols from %s: %s", w->path, fault);
	}
}

int local_symbols_open(const char *const *paths, struct local_symbols **out, struct error *err)
{
	g_autoptr(LocalSymbols) l = g_new0(struct local_symbols, 1);

	l->candidates = ARRAY_OF(struct candidate);
	l->wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	l->indexes =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_bytes_unref);
	walk(paths, note_file, l);
	if (l->rc < 0)
		return error_set(err, l->rc, "%s", l->why.text);
	*out = g_steal_pointer(&l);
	return 0;
}

static void note_module(void *ctx, const struct batch_module *m)
{
	if (!m->kernel)
		g_hash_table_add(((struct local_symbols *)ctx)->wanted, g_strdup(m->id));
}

static int open_supplement(const struct local_symbols *l, const char *id)
{
	ARRAY_EACH(const struct candidate, c, l->candidates) {
		if (c->file.kind == DEBUG_SUPPLEMENT && strcmp(c->file.id, id) == 0)
			return MAX(open_regular(c->path), -1);
	}
	return -1;
}

static void read_candidate(struct local_symbols *l, const struct candidate *c)
{
	static const atomic_bool never;
	AUTO_CLOSE int fd = open_regular(c->path);
	AUTO_CLOSE int supplement_fd = open_supplement(l, c->file.supplement);
	g_autoptr(GBytes) index = NULL;
	struct error err;

	log_progress("reading %s", c->path);

	int rc = fd < 0 ? error_set(&err, fd, "%s", g_strerror(-fd))
			: reader_index(fd, supplement_fd, &never, &index, &err);
	log_progress_end();
	if (rc < 0)
		log_warn("cannot take symbols from %s: %s", c->path, err.text);
	else if (index_is_richer(index, g_hash_table_lookup(l->indexes, c->file.id)))
		g_hash_table_replace(l->indexes, (void *)c->file.id, g_steal_pointer(&index));
}

int local_symbols_match(struct local_symbols *l, struct store *const *stores, struct error *err)
{
	bool matched = false;

	for (; *stores; stores++)
		if ((*stores)->ops->modules(*stores, note_module, l, err) < 0)
			return -EIO;
	ARRAY_EACH(const struct candidate, c, l->candidates) {
		if (c->file.kind == DEBUG_PROGRAM && g_hash_table_contains(l->wanted, c->file.id)) {
			read_candidate(l, c);
			matched = true;
		}
	}
	if (!matched)
		log_warn(
			"nothing in --symbols matches the recording: it has %u file%s with symbols, "
			"and none from the same build as a program or library that ran",
			l->candidates->len, l->candidates->len == 1 ? "" : "s");
	return 0;
}

GBytes *local_symbols_find(void *l, const char *id)
{
	GBytes *index = g_hash_table_lookup(((struct local_symbols *)l)->indexes, id);

	return index ? g_bytes_ref(index) : NULL;
}

void local_symbols_free(struct local_symbols *l)
{
	g_hash_table_unref(l->indexes);
	g_hash_table_unref(l->wanted);
	ARRAY_EACH(struct candidate, c, l->candidates)
		g_free(c->path);
	g_array_unref(l->candidates);
	g_free(l);
}
