/* What the runs add up to. No system calls. */
#pragma once

#include <jansson.h>

/* The first engine's shortest window that is ok, as all its longer ones are; or JSON's null. */
json_t *verify_recommend(const json_t *runs);
/* Whether each estimator is ok, on the engine that is recommended or else the first that ran. */
json_t *verify_estimators(const json_t *runs, const json_t *short_runs);
