/* Six made-up hardware counters, for recordings from a host that has none. */
#pragma once

#include "bench/fleet/stock.h"

/* Adds them to every group and every valid window. */
int synthetic_add_counters(struct stock *s, struct error *err);
