/* The budget and the agent's memory, as answers give them. Each returns a new object. */
#pragma once

#include "collector/store/store.h"

/* cores is one host's, and 0 if there is no budget. */
json_t *budget_to_json(double cores, double percent);
json_t *memory_to_json(const struct batch_memory *memory);
