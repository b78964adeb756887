/* What ends one CPU's periods. Lengths are in its unit: nanoseconds for timers, or else cycles. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "settings/settings.h"

#define TRIGGER_THIS_THREAD (-1)
/* The module tells its two periods apart by length, so even the least long one must be longer. */
#define MODULE_MAX_DUTY 0.4

struct trigger {
	enum engine engine;
	int open_fd, close_fd; /* the module has only the second */
	int64_t skid;          /* the cycles that the pair took to stop, last time */
};

#define TRIGGER_CLOSED ((struct trigger){ .open_fd = -1, .close_fd = -1 })

struct cadence {
	int64_t period, window;
	double ns_per_unit;
};

enum arming {
	ARMED,
	ARMED_ROUGHLY, /* it runs, but its windows are not quite as asked */
	ARMING_FAILED,
};

/* How many hardware counters an engine holds on each CPU. */
unsigned int engine_counters(enum engine engine);
/* Fails with the cause if the engine plainly cannot work on this CPU. */
int engine_check(enum engine engine, int cpu, struct error *err);

/* cpu is a CPU or, for timers, TRIGGER_THIS_THREAD. Nothing fires before trigger_arm(). */
int trigger_open(struct trigger *t, enum engine engine, int cpu, int open_program_fd,
		 int close_program_fd, struct error *err);
/* Cuts the running period short. It works from any CPU, and spins for about a window. */
enum arming trigger_arm(struct trigger *t, struct cadence c);
/* Until it is armed again. */
void trigger_silence(const struct trigger *t);
void trigger_close(struct trigger *t);
#define AUTO_TRIGGER __attribute__((cleanup(trigger_close)))

/* How each of the two engines with two events sets them a window apart. */
enum arming timers_arm(const struct trigger *t, struct cadence c);
enum arming pair_arm(struct trigger *t, struct cadence c);
