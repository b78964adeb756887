/* What an agent says of itself when it asks for settings. docs/api.md has the fields. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define POLL_MAX_BYTES (32 << 10)

struct poll_note {
	int64_t version;
	const char *text;
};

typedef struct poll {
	const char *host, *start, *tag;
	GHashTable *labels; /* name to value */
	int64_t interval_ns, version;
	GArray *refused;                /* struct poll_note, with reasons */
	GArray *overridden;             /* struct poll_note, with settings */
	GHashTable *fixed, *env_labels; /* sets */
	bool refuses_pushes, has_metrics;

	size_t bytes; /* about what it takes of memory */
	GStringChunk *texts;
} Poll;

/* Fails with -EBADMSG. */
int poll_read(const json_t *json, struct poll **out, struct error *err);
/* "" if the host has no such label. */
const char *poll_label(const struct poll *p, const char *name);
/* The first note's text about that version; or NULL. */
const char *poll_note(const GArray *notes, int64_t version);
void poll_free(struct poll *p); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Poll, poll_free)
