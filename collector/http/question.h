/* Limits on the shape of a query that comes over the network. Pure. */
#pragma once

#include "base/flags.h"

/* params holds struct param. Fails with -E2BIG. */
int question_check(const GArray *params, struct error *err);
