/* How long counters have run, read by system call, on kernels that do not tell BPF. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct turns;

/* For so many counters on each CPU. */
struct turns *turns_new(guint cpus, guint counters);
/* Borrows fd, which is -1 for none. */
void turns_watch(struct turns *t, int cpu, guint counter, int fd);
/* Begins the readings of an interval that has just ended. */
void turns_lap(struct turns *t);
/* Returns whether one of the CPU's counters has stopped for good. */
bool turns_read(struct turns *t, int cpu);
/* The share of that interval in which it ran, over the CPUs that were read. */
double turns_running(const struct turns *t, guint counter);
void turns_free(struct turns *t); /* accepts NULL */
