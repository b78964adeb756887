/* HTTP, on libmicrohttpd's own threads. */
#pragma once

#include "collector/http/routes.h"

struct server;

/* Takes listen_fd, and borrows routes. */
int server_start(int listen_fd, struct routes *routes, struct server **out, struct error *err);
/* Stops the shelf, and waits for the requests under way. */
void server_stop(struct server *s);
