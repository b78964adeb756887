/* Reads the API server's stream of changes to pods, one JSON event a line. No system calls. */
#pragma once

#include "agent/pods/pods.h"

#define POD_EVENT_MAX_BYTES (3 << 20)

struct pod_events {
	struct pods *pods;
	GString *line;
	/* Where the next stream can go on; NULL if it must list all pods. */
	char *bookmark;
	char *failure;        /* what ended this stream; or NULL */
	unsigned int skipped; /* pods of this stream that are past a limit */
};

/* Call when the server has accepted a watch from e->bookmark. */
void pod_events_begin(struct pod_events *e, int64_t now_ns);
/* Takes any piece of the stream. Returns false once that has failed. */
bool pod_events_feed(struct pod_events *e, const char *bytes, size_t len, int64_t now_ns);
/* Forgets the stream, and keeps the bookmark. */
void pod_events_end(struct pod_events *e);
