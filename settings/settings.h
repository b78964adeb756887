/* The agent's settings. A flag and a key of the settings file with one name are one setting. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "base/flags.h"
#include "base/labels.h"

#define SETTINGS_MIN_RATE 0.1
#define SETTINGS_MAX_RATE 10000
#define SETTINGS_MIN_WINDOW_CYCLES 200
#define SETTINGS_USUAL_MEMORY UINT64_MAX
#define SETTINGS_MAX_FILE_BYTES 65536
#define SETTINGS_MAX_LABELS 32
#define SETTINGS_MAX_ENV_LABELS 16
#define SETTINGS_MAX_PATH_BYTES 256
/* The longest window, as a share of the mean period. */
#define SETTINGS_MAX_DUTY 0.7

/* In the order in which ENGINE_AUTO tries them. */
enum engine {
	ENGINE_AUTO,
	ENGINE_MODULE,
	ENGINE_PAIR,
	ENGINE_TIMER,
	ENGINE_COUNT,
};
extern const char *const engine_names[ENGINE_COUNT + 1];

struct budget {
	double amount; /* 0: no limit */
	bool in_cores; /* or else a share of the host's capacity */
};

/* An event or a metric as the user wrote it. Only the host can tell what it means. */
struct mention {
	char *name;
	char *place; /* for messages: the setting, after its file and line if it has them */
};

/* One value of `include` or `exclude`. */
struct rule {
	bool excludes;
	struct label_test test;
	char *path;  /* a cgroup, with a slash at its end; NULL for a rule on a label */
	char *place; /* as in a mention */
};

/* A label that is copied from a process's environment, or from its pod's labels. */
struct env_label {
	char *label, *variable;
};

/* A value as it was written. */
struct given {
	const char *name;
	char *value; /* NULL for an empty list */
	char *file;  /* or another origin; NULL for a flag */
	size_t line; /* or 0 */
};

struct settings {
	double rate;
	double event_rate;                /* NAN until it is set; see settings_event_rate() */
	int64_t window_ns, window_cycles; /* at most one; neither: as measured on the host */
	int64_t interval_ns;
	enum engine engine;
	GArray *events;           /* struct mention; these must work */
	GArray *metrics;          /* struct mention; empty: the standard ones and the user's own */
	GPtrArray *definitions;   /* struct metric: the user's own, the later hiding the earlier */
	GPtrArray *listed_events; /* struct listed_event */
	json_t *calibration;      /* a sheet of retirement latencies, or NULL */
	bool totals;
	GArray *total_events; /* struct mention; empty: the usual ones */
	char *host;           /* NULL: the host's name */
	GHashTable *labels;   /* name to value */
	GArray *env_labels;   /* struct env_label; of those with one label, the earlier wins */
	GArray *pod_labels;   /* likewise */
	char *node;           /* in Kubernetes; or NULL */
	char *kubernetes_api, *kubernetes_account;
	GArray *rules; /* struct rule */
	char *collector;
	char *listen; /* or NULL */
	char *state_dir;
	uint64_t spool_bytes;
	char *token_file, *ca_file, *cert_file, *key_file; /* each may be NULL */
	struct budget budget;
	uint64_t memory_limit; /* in bytes; 0: none; see settings_memory_limit() */
	bool pause, refuses_pushes;
	uint64_t config_version; /* 0: nothing is pushed */
	GArray *given;           /* struct given, in order, without lists that were replaced */

	/* Where the settings that are being applied come from; NULL for flags. */
	const char *file;
	size_t line;
	bool is_push;
};

/* The programs and commands that take a setting. */
enum audience {
	FOR_AGENT = 1,
	FOR_RECORD = 2,
	FOR_METRICS = 4,
	FOR_DOCTOR = 8,
	FOR_PUSH = 16,
	FOR_STAT = 32,
};

/* A new table of their settings, as flags. */
struct flag *settings_flags(enum audience audience);

/* Whether it takes several values, which add up. */
bool settings_is_list(const char *name);

void settings_init(struct settings *s);
/* Reads no file again. `to` needs no settings_init(). */
void settings_copy(struct settings *to, const struct settings *from);
void settings_clear(struct settings *s);
#define AUTO_SETTINGS __attribute__((cleanup(settings_clear)))

/* An agent that runs for good has ceilings unless it is told otherwise. A recording has none. */
void settings_add_ceilings(struct settings *s);
/* In bytes, on a host with this many CPUs; 0: none. */
uint64_t settings_memory_limit(const struct settings *s, unsigned int cpus);
/* What to size buffers by: that limit, or else the usual one. */
uint64_t settings_memory(const struct settings *s, unsigned int cpus);
/* The label `host`. */
const char *settings_host(const struct settings *s);
double budget_in_cores(struct budget b, unsigned int cpus);
/* Event samples a second on each CPU, for all its counters together. 0: none. */
double settings_event_rate(const struct settings *s);
/* Whether the label comes from this host's pods, as the API server has them. */
bool settings_give_pod_label(const struct settings *s, const char *name);
/* Whether it does, or `label` or `env-label` has this name. */
bool settings_give_label(const struct settings *s, const char *name);

/* The functions below fail with -EINVAL for a mistake of the user's. */

/* Lists add up with each call, and take NULL for an empty one. Other settings are replaced. */
int settings_set(struct settings *s, const char *name, const char *value, struct error *err);
/* Applies those of the flags that are settings. Lists of events or metrics replace earlier ones. */
int settings_apply_flags(struct settings *s, const GArray *flags, struct error *err);
/* Forgets a list of events or metrics so far. Other names are left alone. */
void settings_replace(struct settings *s, const char *name);
/* Applies YAML. Afterwards s->line is 0 if it was blank. */
int settings_read(struct settings *s, const char *origin, const char *text, size_t len,
		  struct error *err);
/* The same from a file. */
int settings_load(struct settings *s, const char *path, struct error *err);
/* Fails if `next` changes what a running agent cannot. */
int settings_check_reload(const struct settings *s, const struct settings *next, struct error *err);
/* Checks the settings against each other. */
int settings_check(const struct settings *s, struct error *err);
