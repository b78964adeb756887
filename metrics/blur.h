/* Whether a figure from windows includes the neighbours of the code that it is shown for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * For a function that kept some of its valid windows. share is its part of its process's time,
 * or NAN if that is unknown.
 */
bool function_is_blurred(uint64_t kept, uint64_t valid, double share);
/* For a module, whose figure uses all valid windows, some of which opened in another. */
bool module_is_blurred(uint64_t opened_elsewhere, uint64_t valid);
