/*
 * Any bytes as a query, NAME&K=V&.., over a small store. It must get an answer that is JSON, or
 * be told what is wrong with it. Run it from the top of the tree.
 */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/labels.h"
#include "batch/recording.h"
#include "collector/http/question.h"
#include "collector/ingest/ingest.h"
#include "collector/query/json.h"
#include "collector/query/query.h"

#define RECORDING "build/fuzz/seeds/recording"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct store *store;
static int64_t now_ns;

static int add(void *unused, const struct recording_entry *entry, struct error *err)
{
	bool duplicate;

	now_ns = MAX(now_ns, entry->batch->start_unix_ns + entry->batch->duration_ns);
	return ingest(store, entry->batch, (struct receipt){ 1, now_ns }, &duplicate, err);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct recording_damage damage;
	struct error err;

	if (store_open_sqlite(NULL, &store, &err) < 0 ||
	    recording_read(RECORDING, add, NULL, &damage, &err) < 0)
		g_error("%s", err.text);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	g_auto(GStrv) words = g_strsplit(text, "&", -1);
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	json_auto_t *answer = NULL;
	struct error err;

	if (!*words)
		return 0;
	for (char **word = words + 1; *word; word++) {
		char *value = *word + strcspn(*word, "=");

		if (*value)
			*value++ = 0;
		g_array_append_vals(params, &(struct param){ *word, value }, 1);
	}

	int rc = question_check(params, &err);

	if (rc == 0)
		rc = query_run(store,
			       &(struct query){ *words, params, now_ns, size % 2 ? HOUR : 0 },
			       &answer, &err);
	if (rc < 0 && rc != -EINVAL && rc != -E2BIG)
		g_error("%s", err.text);
	if (rc < 0)
		return 0;

	g_autofree char *written = json_text(answer, JSON_COMPACT);
	json_auto_t *read = json_loads(written, 0, NULL);

	if (!read)
		abort();
	return 0;
}
