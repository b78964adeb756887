/* Every version of the pushed settings, and which of them a host is to run. No system calls. */
#pragma once

#include "base/units.h"
#include "collector/rollout/poll.h"

#define VERSIONS_MAX_OFFERED 256

struct instant {
	int64_t steady_ns, unix_ns;
};

enum fate {
	FATE_BAKING,
	FATE_PROMOTED,
	FATE_ROLLED_BACK,
	FATE_INCONCLUSIVE,
	FATE_BURSTING,
	FATE_EXPIRED,
	FATES,
};
extern const char *const fate_names[FATES];

typedef struct version {
	json_t *record; /* as stored and shown; docs/api.md has the fields */
	/* From the record. */
	int64_t number;
	enum fate fate;
	char *scope;     /* the selector as one text */
	GArray *tests;   /* struct label_test */
	int64_t ends_ns; /* of a burst, on the steady clock */

	bool is_current; /* baking, bursting, or the last that was promoted for its scope */
	bool is_unsaved;
} Version;

struct versions {
	GPtrArray *all;         /* the oldest first */
	GPtrArray *offered;     /* the current ones that hosts get, the one that wins last */
	struct version *baking; /* or NULL */
};

/* Takes a reference to the record. Fails with -EBADMSG. */
int version_read(json_t *record, struct instant now, struct version **out, struct error *err);
bool version_selects(const struct version *v, const struct poll *host);
bool version_is_burst(const struct version *v);
/* Negative if b's settings win over a's. */
int version_compare(const struct version *a, const struct version *b);
json_t *version_settings(const struct version *v); /* borrowed; accepts NULL */
void version_free(struct version *v);              /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Version, version_free)

void versions_init(struct versions *all);
void versions_clear(struct versions *all);
/* Takes v, which must have the highest number. Call versions_settle() after it. */
void versions_add(struct versions *all, struct version *v);
/* Likewise, but v may have any number, and replaces a version that has it. */
void versions_put(struct versions *all, struct version *v);
/* Works out what is current. */
void versions_settle(struct versions *all);
/* Gives v its last fate, and settles. */
void versions_end(struct versions *all, struct version *v, enum fate fate, const char *reason,
		  struct instant now);
struct version *versions_find(const struct versions *all, int64_t number); /* or NULL */
int64_t versions_latest(const struct versions *all);                       /* or 0 */
/* The promoted one that is current for a scope; or NULL. */
struct version *versions_standing(const struct versions *all, const char *scope);

/* A new array of the versions for one host, the one that wins last. */
GPtrArray *versions_for(const struct versions *all, const struct poll *host, bool is_canary);
/* A text that differs whenever those do. */
struct words offer_tag(const GPtrArray *versions);
/* Those as a new array of layers; see settings/push.h. */
json_t *offer_layers(const GPtrArray *versions, int64_t now_ns);
