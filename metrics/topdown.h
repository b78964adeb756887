/*
 * Level 1 of the top-down method: each issue slot retires, is wasted on bad speculation, or waits
 * for the front end or the back end. Every design counts that with events of its own.
 */
#pragma once

#include "metrics/events.h"
#include "metrics/library.h"

#define TOPDOWN_GROUP "topdown"

/* Defines the four metrics for this kind of core, and adds their events to the list. */
void topdown_define(const char *cpuid, const char *pmu, struct library *l, GPtrArray *events);
