/* Holding an agent to the host that its certificate names. Pure. */
#pragma once

#include "batch/batch.h"

/* Fails with -EPERM if any label `host` in the batch is none of hosts, which ends with NULL. */
int sender_check(const struct batch *b, const char *const *hosts, struct error *err);
int sender_check_host(const char *host, const char *const *hosts, struct error *err);
