/* The events that can be counted, under perf's names. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct event {
	const char *name;
	const char *alias; /* or NULL */
	uint32_t type;     /* as in perf_event_attr */
	uint64_t config;
};

/* Fails with -EINVAL and the nearest name. */
int event_find(const char *name, const struct event **out, struct error *err);
