/* How a push is to be carried out: for which hosts, through which stages, or for how long. */
#pragma once

#include <jansson.h>

#include "base/flags.h"

/* Flags of the command, and parameters of the route. */
extern const struct flag order_flags[];

/*
 * params holds struct param. Gives a new object with a version's "selector", "plan" and
 * "for_seconds". Fails with -EINVAL.
 */
int order_read(const GArray *params, json_t **out, struct error *err);
