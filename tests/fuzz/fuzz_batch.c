/*
 * Any bytes as an envelope, as the protobuf inside a sound one, and as a postmark. A batch that
 * is accepted must go into a store, and every query must then have an answer.
 */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "batch/codec.h"
#include "batch/envelope.h"
#include "collector/ingest/ingest.h"
#include "collector/query/query.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ask(struct store *store, const char *name, const char *by, int64_t now_ns)
{
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	json_auto_t *answer = NULL;
	struct error err;

	if (by)
		g_array_append_vals(params, &(struct param){ "by", by }, 1);

	int rc = query_run(store, &(struct query){ name, params, now_ns }, &answer, &err);

	if (rc < 0 && rc != -E2BIG && rc != -EINVAL)
		g_error("%s: %s", name, err.text);
}

static void store_and_ask(const struct batch *b, size_t size, const struct postmark *postmark)
{
	int64_t now_ns = b->start_unix_ns + b->duration_ns;
	g_autoptr(Store) store = NULL;
	struct error err;
	bool duplicate;
	int rc = store_open_sqlite(NULL, &store, &err);

	if (rc == 0)
		rc = ingest(store, b, (struct receipt){ size, now_ns, postmark }, &duplicate, &err);
	if (rc == -ESTALE || rc == -EDQUOT)
		return;
	/* Any other failure is a 503, and the agent would send this batch for ever. */
	if (rc < 0)
		g_error("%s", err.text);
	ask(store, "report", size % 2 ? "stack" : "function,host", now_ns);
	ask(store, (const char *[]){ "overhead", "labels", "fleet" }[size % 3], NULL, now_ns);
}

static void try_envelope(const void *data, size_t size, const struct postmark *postmark)
{
	g_autoptr(Batch) cramped = NULL;
	g_autoptr(Batch) b = NULL;
	struct error err;

	/* So little room makes the unpacking fail halfway. */
	batch_decode_within(data, size, size * 32, &cramped, &err);
	if (batch_decode_within(data, size, BATCH_MAX_MEMORY_BYTES, &b, &err) == 0)
		store_and_ask(b, size, postmark);
}

static void try_postmark(const char *text, struct postmark *p)
{
	struct postmark again;
	struct error err;

	if (postmark_parse(text, p, &err) < 0)
		return;

	g_autofree char *written = postmark_format(p);

	if (postmark_parse(written, &again, &err) < 0 || again.n_drops != p->n_drops ||
	    again.waiting != p->waiting || again.sent_unix_ns != p->sent_unix_ns)
		abort();
}

/* The first line is the postmark. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = memchr(data, '\n', size), *body = end ? end + 1 : data;
	g_autofree char *header = g_strndup((const char *)data, end ? (size_t)(end - data) : 0);
	g_autoptr(GBytes) sealed = NULL;
	struct postmark postmark = { 0 };
	struct error err;

	size -= (size_t)(body - data);
	try_postmark(header, &postmark);
	try_envelope(body, size, &postmark);
	if (envelope_seal(body, size, &sealed, &err) == 0)
		try_envelope(g_bytes_get_data(sealed, NULL), g_bytes_get_size(sealed), &postmark);
	return 0;
}
