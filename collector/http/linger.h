/*
 * Closing on a client that is still sending loses it the answer. So such sockets stay open a
 * little longer, and what comes is thrown away.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LINGER_MAX 128
#define LINGER_EVERY_MS 5

/* Starts as zeros. */
struct lingerers {
	struct {
		int fd;
		int64_t until_ns;
	} sockets[LINGER_MAX];
	unsigned int count;
	int64_t next_ns;
};

/* Keeps a copy of fd, if there is room. */
void linger_add(struct lingerers *l, int fd, int64_t now_ns);
/* Call it every LINGER_EVERY_MS while count is not 0. INT64_MAX closes them all. */
void linger_drain(struct lingerers *l, int64_t now_ns);
