/* How many of one kernel's signature events are booked to the others. No system calls. */
#pragma once

#include <jansson.h>

#include "cli/verify/kernels.h"

/*
 * A new object, from a report that is weighted by the owner's event. `plain` says how many of
 * those the other kernels really have.
 */
json_t *verify_skid(int owner, const json_t *report, const struct truth *plain);
