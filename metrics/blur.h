/* Whether a figure from windows includes the neighbours of the code that it is shown for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * For a function that kept some of its valid windows. share is its part of its thread's time,
 * or NAN if that is unknown.
 */
bool function_is_blurred(uint64_t kept, uint64_t valid, double share);
/*
 * No window covers the time just after a thread wakes, which is when a server does its work, so
 * the windows of a row with many switches are no fair sample of it. These are shares of
 * its samples.
 */
#define SWITCHED_NOTED 0.05
#define SWITCHED_BLURS 0.1
#define SWITCHED_VOIDS 0.8

/* For a module, whose figure uses all valid windows, some of which opened in another. */
bool module_is_blurred(uint64_t opened_elsewhere, uint64_t valid);
