/*
 * Labels are packed into three columns, by the roll-ups that keep them. Each label is written as
 * 0xFE, its name, 0xFF and its value, and a last 0xFE ends them; UTF-8 has neither byte.
 */
#pragma once

#include <jansson.h>

#include "collector/store/clickhouse/shard.h"
#include "collector/store/selection.h"

enum label_column {
	LABELS_OF_SERVICE,
	LABELS_OF_HOST,
	LABELS_OF_TASK,
	LABEL_COLUMNS,
};

/* The `service` of the row that says that a batch has sightings in a minute. It has no labels. */
#define MARKER_SERVICE "\xff"
#define IS_MARKER "service = '\\xFF'"

/* Both are arrays of struct batch_label, and the host's win. Gives the service, or "". */
const char *labels_pack(const GArray *own, const GArray *hosts, GString *out[LABEL_COLUMNS]);
/* Adds them to an object. */
void labels_unpack(const char *packed, json_t *into);

/* These give new strings of SQL, over those columns and `service`. */

/* The named labels, packed; names is NULL-terminated. */
char *labels_pick(const char *const *names);
/*
 * A condition on a value. ClickHouse's regular expressions are not ours, so the collector tries a
 * pattern itself, on what `values` gives: a query with one column.
 */
char *labels_test(struct ch_session *s, const struct label_test *test, const char *value,
		  const char *values);
/* A condition for the whole selection, on the rows of `source`: "TABLE WHERE ..". */
char *labels_select(struct ch_session *s, const struct selection *sel, const char *source);
