/* Files of retirement latencies, in the format that Intel publishes them in. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define CALIBRATION_MAX_EVENTS 256

/*
 * Both are new. *sheet is as metrics/latency.h has it, and *data is {EVENT: {"MIN", "MAX",
 * "MEAN"}}. data may be NULL. Fails with -EINVAL.
 */
int calibration_read(const char *path, json_t **sheet, json_t **data, struct error *err);
/* Replaces the event in that data, in whichever case it has it. */
void calibration_put(json_t *data, const char *event, double least, double most, double mean);
/* The new text of a file with that data, from this host. model may be NULL. */
char *calibration_text(json_t *data, const char *cpuid, const char *model);
