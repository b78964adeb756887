/* The agent's settings. A flag and a key of the settings file with one name are one setting. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/flags.h"

#define SETTINGS_MIN_RATE 0.1
#define SETTINGS_MAX_RATE 10000
#define SETTINGS_MAX_EVENTS 12
/* The longest window, as a share of the mean period. */
#define SETTINGS_MAX_DUTY 0.7

struct budget {
	double amount; /* 0: no limit */
	bool in_cores; /* or else a share of the host's capacity */
};

struct settings {
	double rate;
	int64_t window_ns; /* 0: from the measured probe effect */
	int64_t interval_ns;
	GPtrArray *events;  /* const struct event: named by the user, so they must work */
	GPtrArray *metrics; /* const struct metric; empty: the standard ones */
	char *host;         /* NULL: the host's name */
	GHashTable *labels; /* name to value */
	char *collector;
	char *state_dir;
	struct budget budget;
};

/* A new table of the settings as flags: all of them, or those that `saccade record` takes. */
struct flag *settings_flags(bool for_agent);

void settings_init(struct settings *s);
void settings_clear(struct settings *s);
#define AUTO_SETTINGS __attribute__((cleanup(settings_clear)))

/* The functions below fail with -EINVAL for a mistake of the user's. */

/* Lists and labels grow with each call; other settings are replaced. */
int settings_set(struct settings *s, const char *name, const char *value, struct error *err);
/* Applies those of the flags that are settings. A list given here replaces an earlier one. */
int settings_apply_flags(struct settings *s, const GArray *flags, struct error *err);
/* Applies a YAML file. */
int settings_load(struct settings *s, const char *path, struct error *err);
/* Checks the settings against each other. */
int settings_check(const struct settings *s, struct error *err);

/* The events to count, each once and the named ones first: a new array of const struct event. */
GPtrArray *settings_wanted_events(const struct settings *s);
