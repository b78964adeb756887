/* Two cpu-clock events with one period, a window apart, each running a BPF program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct pair {
	int open_fd, close_fd;
};

#define PAIR_CLOSED ((struct pair){ -1, -1 })
#define PAIR_THIS_THREAD (-1)

/* cpu is a CPU or PAIR_THIS_THREAD. Nothing fires before pair_arm(). */
int pair_open(struct pair *p, int cpu, int open_program_fd, int close_program_fd,
	      struct error *err);
/* Restarts both, spinning for about a window. Returns false if they are not window_ns apart. */
bool pair_arm(const struct pair *p, int64_t period_ns, int64_t window_ns);
void pair_close(struct pair *p);
#define AUTO_PAIR __attribute__((cleanup(pair_close)))
