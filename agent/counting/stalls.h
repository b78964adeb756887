/* The time in which cgroups wanted a CPU and did not get one, and the same of the host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STALL_UNKNOWN (-1)

struct stalls;

/* Each is STALL_UNKNOWN if the kernel does not tell, or if there is no earlier reading. */
struct stall {
	int64_t throttled_ns; /* of the most throttled of the cgroup and those around it */
	int64_t pressure_ns;  /* in which some task of it waited for a CPU */
};

struct steal {
	uint64_t stolen_ns, wanted_ns; /* the second is all the time that was not idle */
};

/* Where the hierarchies are mounted; each may be NULL. proc is "/proc", or a copy for tests. */
struct stalls *stalls_new(const char *unified, const char *cpu, const char *proc);
/* Ends a lap. The figures below are of that one. */
void stalls_lap(struct stalls *s);
/* paths is as struct membership has them. Asking makes the next laps read that cgroup. */
struct stall stalls_of(struct stalls *s, char *const *paths);
struct steal stalls_steal(const struct stalls *s);
void stalls_free(struct stalls *s);
