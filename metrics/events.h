/* Events by name: those that are the same on every CPU, as perf calls them, and those of lists. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct generic_event {
	const char *name;
	const char *alias; /* or NULL */
	uint64_t config;   /* as in perf_event_attr */
	uint32_t type;
	/* It goes with a change of thread, which rejects the window: it would always read zero. */
	bool leaves_cpu;
};

extern const struct generic_event generic_events[]; /* ends with a NULL name */

/* In any case, by name or alias; or NULL. */
const struct generic_event *generic_event_find(const char *name);
/* The length of the whole name of a generic event that text starts with, or 0. */
size_t generic_event_prefix(const char *text);
/* Whether the kernel counts it, so that it means the same on every core. It may have modifiers. */
bool event_is_software(const char *name);
/* A field of an event: all of text, in decimal or after 0x in hexadecimal. */
bool event_number_parse(const char *text, uint64_t *value);

/* An event of a list such as perf's, which libpfm4 may be too old to know. */
struct listed_event {
	char *name;
	char *pmu;   /* NULL: any core's */
	char *terms; /* as between perf's slashes: event=0x3c,umask=0x1 */
};

struct listed_event *listed_event_new(const char *name, const char *pmu, const char *terms);
void listed_event_free(struct listed_event *e);
/* Adds those of Intel's fixed counters, which libpfm4 lacks or misnumbers for many CPUs. */
void listed_events_add_intel(GPtrArray *events);
