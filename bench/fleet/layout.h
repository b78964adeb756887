/* A made-up fleet: what runs where, and when it changes. All of it follows from a seed. */
#pragma once

#include <stdint.h>

#include "base/clock.h"

#define INTERVAL_NS (10 * SECOND)
#define AGENT_RATE 19.0
/* Service 0 is the daemon on every host. The others follow from the largest down. */
#define SERVICES 51
#define MAX_TENANTS 7
#define MAX_WORKERS 8

struct service {
	char name[16];
	uint64_t seed;
	uint32_t image, workers;
	int64_t deploy_ns, container_ns, thread_ns; /* how long each lasts */
};

/* A service on a host. */
struct tenant {
	uint32_t service;
	uint64_t seed;
	double share; /* of the host's samples */
};

struct host {
	char name[16];
	uint64_t seed;
	uint32_t cpus, kernel;
	const char *cpu_model, *zone;
	double rate;                        /* samples a second */
	struct tenant tenants[MAX_TENANTS]; /* those of one image are together */
	uint32_t n_tenants;
};

struct layout {
	struct service services[SERVICES];
	uint32_t n_hosts;
	struct host hosts[];
};

/* What a tenant is at one time. */
struct instance {
	uint64_t version, build, container;
	uint32_t first_thread;
};

/* rate is the hosts' mean. Free it with g_free(). */
struct layout *layout_new(uint64_t seed, uint32_t hosts, double rate);
struct instance layout_instance(const struct layout *l, const struct tenant *t, int64_t unix_ns);
