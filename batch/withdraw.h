/* Takes a counter out of a batch, so that one which did not run reads as unknown and not as 0. */
#pragma once

#include "batch/batch.h"

/* It becomes a missing one, with this reason. */
void batch_withdraw_counter(struct batch *b, const char *name, const char *reason);
