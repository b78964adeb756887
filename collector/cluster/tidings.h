/* What one collector has heard of hosts, as a message for the others. No system calls. */
#pragma once

#include "collector/rollout/helm.h"

/* A new, empty message. */
json_t *tidings_new(void);
bool tidings_are_empty(const json_t *message);
/* Takes the JSON. It replaces the host's last. */
void tidings_add_poll(json_t *message, const char *host, json_t *poll, struct instant now);
/* Returns false, and leaves it out, if the message is full. */
bool tidings_add_beat(json_t *message, const struct beat *beat);
/* As if the hosts had come to this collector, at that time on its steady clock. */
void tidings_deliver(json_t *message, struct helm *h, int64_t steady_ns);
