/*
 * What collectors on one ClickHouse store share through it: what they hear of hosts, the pushed
 * settings, the tokens and the debug files. One of them, the judge, decides on rollouts and tends
 * the store. Collectors never connect to each other. Thread-safe.
 */
#pragma once

#include "collector/cluster/petition.h"
#include "collector/http/access.h"
#include "collector/names/shelf.h"
#include "collector/store/store.h"

extern const struct flag cluster_flags[];

/* Borrows from the parameters that it was read from. */
struct cluster_options {
	const char *name;
	const char *judge; /* NULL for a collector that expects to be alone */
};

/* Fails with -EINVAL. */
int cluster_options_read(const GArray *params, bool has_cluster, struct cluster_options *o,
			 struct error *err);
bool cluster_may_judge(const struct cluster_options *o);

/* All must outlive the cluster. */
struct cluster_parts {
	const char *dir; /* the data folder */
	struct store *store;
	struct helm *helm;
	struct access *access;
	struct shelf *shelf;
};

typedef struct cluster Cluster;

/* Has the others' settings and tokens before it returns. */
int cluster_join(const struct cluster_options *o, const struct cluster_parts *parts,
		 struct cluster **out, struct error *err);
void cluster_leave(struct cluster *c);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cluster, cluster_leave)

/* These three accept NULL. */

/* Takes the JSON. */
void cluster_tell_poll(struct cluster *c, const char *host, json_t *poll, struct instant now);
void cluster_tell_beat(struct cluster *c, const struct beat *beat);
/* Appends series for Prometheus. */
void cluster_describe(struct cluster *c, GString *out);

/* Has the judge answer. Fails as petition_answer() does, with -EIO if the judge is out of reach. */
int cluster_petition(struct cluster *c, const struct petition *p, json_t **answer,
		     struct error *err);
