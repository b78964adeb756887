/*
 * Settings that come from a collector. A layer is one version of them, for some hosts:
 *   {"id": text, "version": 3, "scope": text, "settings": {"rate": "49", "metrics": ["ipc"]}}
 * A burst also has "seconds_left". The functions that can fail do so with -EINVAL.
 */
#pragma once

#include <jansson.h>

#include "settings/settings.h"

/* The longest that a collector leaves an agent's poll unanswered; proxies often wait 30 s. */
#define PUSH_POLL_SECONDS 25
/* Pushes to the same hosts that are closer than this conflict. The command lasts as long. */
#define PUSH_ALONE_MS 500

/* What the hosts that a push is for define by themselves. */
struct push_names {
	GHashTable *labels; /* a set */
	bool has_metrics;
};

/* Checks a YAML file, and gives its settings in one spelling. */
int push_parse(const char *origin, const char *text, size_t len, const struct push_names *names,
	       json_t **settings, struct error *err);
/*
 * Puts an array of layers on a copy of `local`, the later ones on top, and leaves `out` to be
 * cleared. Adds {"version", "setting"} to `overridden` wherever the host's own value stands.
 */
int push_apply(const struct settings *local, const json_t *layers, unsigned int cpus,
	       struct settings *out, json_t *overridden, struct error *err);
/* A new array with the names of the settings that no push changes here. */
json_t *push_fixed(const struct settings *local);
/* The version that a message about pushed settings names as its origin, or 0. */
json_int_t push_blamed(const struct error *err);
bool push_is_burst(const json_t *layer);
