#include "collector/http/symbols.h"

#include <microhttpd.h>

#include "base/log.h"
#include "base/token.h"
#include "collector/query/query.h"

struct symbols_upload {
	struct shelf *shelf;
	struct draft *draft; /* NULL after a failure */
	uint64_t discarded;
	int rc;
	struct error why;
};

static struct response refuse(int rc, const struct error *err)
{
	if (rc == -ENOEXEC)
		return response_failure(MHD_HTTP_BAD_REQUEST, err->text);
	if (rc == -EFBIG || rc == -ENODATA)
		return response_failure(rc == -EFBIG ? 413 : 422, err->text);
	log_warn("cannot keep a debug file: %s", err->text);
	return response_failure(MHD_HTTP_SERVICE_UNAVAILABLE, err->text);
}

struct symbols_upload *symbols_begin(struct routes *routes, const char *authorization,
				     uint64_t bytes, struct response *refusal)
{
	g_autofree struct symbols_upload *u = g_new0(struct symbols_upload, 1);

	if (!token_is_right(authorization, routes->admin_token)) {
		*refusal = response_failure(MHD_HTTP_UNAUTHORIZED,
					    "changing symbols needs admin.token from the "
					    "collector's data folder; name it with --token-file");
		return NULL;
	}
	u->shelf = routes->shelf;
	u->rc = shelf_check_size(u->shelf, bytes, &u->why);
	if (u->rc == 0)
		u->rc = draft_open(u->shelf, &u->draft, &u->why);
	if (u->rc == 0)
		return g_steal_pointer(&u);
	*refusal = refuse(u->rc, &u->why);
	return NULL;
}

uint64_t symbols_write(struct symbols_upload *u, const void *data, size_t len)
{
	if (u->rc == 0)
		u->rc = draft_write(u->draft, data, len, &u->why);
	if (u->rc < 0) {
		draft_free(g_steal_pointer(&u->draft));
		u->discarded += len;
	}
	return u->discarded;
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

	if (u->rc == 0)
		u->rc = shelf_add(u->shelf, draft, NULL, &done, &u->why);
	if (u->rc < 0)
		return refuse(u->rc, &u->why);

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
