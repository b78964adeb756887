/* The collector's flags about what its store keeps. */
#pragma once

#include "base/flags.h"
#include "collector/store/store.h"

extern const struct flag policy_flags[];

struct policy {
	struct retention retention; /* 0 where no flag was given */
	struct quota quota;
};

/* Fails with -EINVAL. */
int policy_read(const GArray *params, struct policy *p, struct error *err);
/*
 * With the defaults filled in. A store that began in a release that kept everything has no limit
 * but those that are given. disk_bytes is 0 if unknown.
 */
struct retention policy_retention(const struct policy *p, bool upgraded, double disk_bytes);
/* A new string, for the log. */
char *retention_describe(const struct retention *r);
