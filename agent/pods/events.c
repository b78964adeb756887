#include "agent/pods/events.h"

#include <string.h>

#include "base/fields.h"

#define HTTP_GONE 410

void pod_events_begin(struct pod_events *e, int64_t now_ns)
{
	if (!e->bookmark)
		pods_doubt(e->pods, now_ns);
}

/* A stream starts with the present pods in no order, so only a bookmark's version is safe. */
static void apply(struct pod_events *e, const json_t *event, int64_t now_ns)
{
	const char *type = text_at(event, "type");
	const json_t *object = json_object_get(event, "object");
	const char *version = text_at(json_object_get(object, "metadata"), "resourceVersion");

	if (strcmp(type, "BOOKMARK") == 0) {
		g_free(e->bookmark);
		e->bookmark = *version ? g_strdup(version) : NULL;
	} else if (strcmp(type, "ERROR") == 0) {
		g_free(g_steal_pointer(&e->bookmark));
		if (integer_at(object, "code") != HTTP_GONE)
			e->failure = g_strdup(text_at(object, "message"));
	} else if (*pod_uid(object)) {
		e->skipped += !pods_put(e->pods, object, strcmp(type, "DELETED") == 0, now_ns);
	} else {
		e->failure = g_strdup("that is not an API server's answer; check kubernetes-api");
	}
}

static void end_line(struct pod_events *e, int64_t now_ns)
{
	/* A large pod's room is given back. */
	g_autoptr(GString) line = g_steal_pointer(&e->line);
	bool is_whole = line->len <= POD_EVENT_MAX_BYTES;
	json_auto_t *event =
		is_whole ? json_loadb(line->str, line->len, JSON_ALLOW_NUL, NULL) : NULL;

	if (!is_whole)
		e->skipped++;
	else if (line->len)
		apply(e, event, now_ns);
}

bool pod_events_feed(struct pod_events *e, const char *bytes, size_t len, int64_t now_ns)
{
	for (const char *end = bytes + len; bytes < end && !e->failure;) {
		const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
		size_t piece = (size_t)((newline ? newline : end) - bytes);

		if (!e->line)
			e->line = g_string_new(NULL);
		g_string_append_len(e->line, bytes,
				    (gssize)MIN(piece, POD_EVENT_MAX_BYTES + 1 - e->line->len));
		if (newline)
			end_line(e, now_ns);
		bytes += piece + (newline != NULL);
	}
	return !e->failure;
}

void pod_events_end(struct pod_events *e)
{
	if (e->line)
		g_string_free(e->line, TRUE);
	g_free(e->failure);
	*e = (struct pod_events){ e->pods, .bookmark = e->bookmark };
}
