/* Prometheus's text format. Names get the prefix saccade_. */
#pragma once

#include <glib.h>

/* A name that ends in _total is a counter's, and any other a gauge's. */
void prometheus_declare(GString *out, const char *name, const char *help);
/* labels has names and values in turn, and ends with NULL; it may be NULL. */
void prometheus_put(GString *out, const char *name, const char *const *labels, double value);
void prometheus_put_one(GString *out, const char *name, const char *help, double value);

#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })
