/* A thread that follows this node's pods through the Kubernetes API server. */
#pragma once

#include "agent/pods/pods.h"
#include "settings/settings.h"

struct pod_watch;

/* Borrows the settings. Fails for a mistake in them, but not for a server that is away. */
int pod_watch_start(const struct settings *s, struct pod_watch **out, struct error *err);
/* NULL for NULL. */
struct pods *pod_watch_pods(const struct pod_watch *w);
void pod_watch_stop(struct pod_watch *w); /* accepts NULL */
