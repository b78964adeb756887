/* The routes for pushed settings. Thread-safe. */
#pragma once

#include "collector/http/routes.h"

/* Gives no response while it has nothing new, and then says in the request what that waits for. */
struct response pushes_poll(struct routes *routes, const struct request *request);
/* For a poll that waits. Gives no response, unless there is something new or it is the last call.
 */
struct response pushes_offer(struct routes *routes, const struct waiter *waiter, bool is_last);

struct response pushes_push(struct routes *routes, const struct request *request);
struct response pushes_rollback(struct routes *routes, const struct request *request);
struct response pushes_status(struct routes *routes, const struct request *request);
struct response pushes_history(struct routes *routes, const struct request *request);
