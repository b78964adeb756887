/* HTTP: one thread that runs libmicrohttpd, and the workers behind it. */
#pragma once

#include "collector/http/routes.h"

struct server;

/* Call it before any thread starts. It makes the allocator give back what a burst took. */
void server_tune_memory(void);
/* Takes listen_fd, and borrows routes. */
int server_start(int listen_fd, struct routes *routes, struct server **out, struct error *err);
/* Whether its loop has turned since the last call, as it does twice a second even when idle. */
bool server_has_turned(struct server *s);
/* Stops the shelf, waits for the work under way, and refuses what waits. */
void server_stop(struct server *s);
