/* The papers that the judge writes for all collectors. */
#pragma once

#include "base/fields.h"
#include "collector/store/clickhouse/papers.h"

#define PAPER_SHARED "shared"
#define SHARED_SEAT "seat"
#define SHARED_TOKENS "tokens"
#define SHARED_SETTINGS "settings/" /* and a version's number */

/* A new string. */
static inline char *shared_version_name(const json_t *record)
{
	return g_strdup_printf(SHARED_SETTINGS "%010" JSON_INTEGER_FORMAT,
			       integer_at(record, "version"));
}
