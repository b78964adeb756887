#include "collector/http/symbols.h"

#include <microhttpd.h>

#include "collector/query/query.h"

struct symbols_upload {
	struct shelf *shelf;
	struct draft *draft; /* NULL after a failure */
};

static struct response refuse(int rc, const struct error *err)
{
	return response_refusal(rc == -ENOEXEC   ? REFUSAL_BAD_FILE
				: rc == -EFBIG   ? REFUSAL_TOO_LARGE
				: rc == -ENODATA ? REFUSAL_EMPTY_FILE
						 : REFUSAL_STORAGE,
				"%s", err->text);
}

struct symbols_upload *symbols_begin(struct shelf *shelf, uint64_t bytes, struct response *refusal)
{
	struct symbols_upload u = { shelf };
	struct error err;
	int rc = shelf_check_size(shelf, bytes, &err);

	if (rc == 0)
		rc = draft_open(shelf, &u.draft, &err);
	if (rc == 0)
		return g_memdup2(&u, sizeof(u));
	*refusal = refuse(rc, &err);
	return NULL;
}

struct response symbols_write(struct symbols_upload *u, const void *data, size_t len)
{
	struct error err;
	int rc = draft_write(u->draft, data, len, &err);

	if (rc == 0)
		return (struct response){ 0 };
	draft_free(g_steal_pointer(&u->draft));
	return refuse(rc, &err);
}

/* Of the file that is kept under the ID, which need not be the one that was sent. */
static void describe_index(struct shelf *shelf, const char *id, json_t *answer)
{
	g_autoptr(GBytes) index = shelf_find(shelf, id);
	const struct index_header *h = index_header(index);

	if (!h)
		return;
	json_object_set_new(answer, "functions", json_integer(h->functions));
	json_object_set_new(answer, "with_lines", json_integer(h->with_lines));
	if (h->dwarf != INDEX_DWARF_READ) {
		g_autofree char *reason = index_why_no_line(index);

		json_object_set_new(answer, "reason", json_string(reason));
	}
}

struct response symbols_finish(struct symbols_upload *u)
{
	static const char *const results[] = { [SHELF_ADDED] = "added",
					       [SHELF_REPLACED] = "replaced",
					       [SHELF_UNCHANGED] = "unchanged" };
	g_autoptr(Draft) draft = g_steal_pointer(&u->draft);
	struct shelved done = { 0 };
	struct error err;
	int rc = shelf_add(u->shelf, draft, NULL, &done, &err);

	if (rc < 0)
		return refuse(rc, &err);

	bool is_program = done.file.kind == DEBUG_PROGRAM;
	json_t *answer =
		json_pack("{si ss ss ss}", "schema", QUERY_SCHEMA, "id", done.file.id, "kind",
			  is_program ? "debug" : "dwz", "result", results[done.outcome]);

	if (is_program)
		describe_index(u->shelf, done.file.id, answer);
	return response_json(MHD_HTTP_OK, answer);
}

void symbols_free(struct symbols_upload *u)
{
	if (u)
		draft_free(u->draft);
	g_free(u);
}
