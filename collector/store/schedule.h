/* What a batch counts, as the JSON that struct cell describes. Both give new objects. */
#pragma once

#include <jansson.h>

#include "batch/batch.h"

json_t *schedule_json(const struct batch *b, const char *core_type);
json_t *schedule_group_json(const struct batch_group *g);
