/* Services' exact totals since the collector started, for /metrics. Any thread may call these. */
#pragma once

#include "collector/export/reading.h"

struct services;

/* Up to `places` of them are named. */
struct services *services_new(unsigned int places);
void services_add(struct services *s, const struct reading *r, int64_t now_ns);
/* from_zero is as for accounts_list(). */
void services_describe(struct services *s, int64_t now_ns, bool from_zero, GString *out);
void services_free(struct services *s);
