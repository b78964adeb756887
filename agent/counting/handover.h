/*
 * Messages that carry descriptors between processes which may count a whole CPU. Anyone can reach
 * an abstract socket, so each message has a ticket: a BPF program that only a user with CAP_BPF and
 * CAP_PERFMON can load. The kernel says who loaded it and who sent it, so it is of no use to
 * another.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define HANDOVER_FDS 2

/* Each returns a descriptor, or -1 with errno set. */
int handover_ticket(void);
/* A socket that takes messages under this name. Fails with EADDRINUSE if another does. */
int handover_listen(const char *name);
/* Returns a socket on which the answer will come. */
int handover_ask(const char *name, int ticket);

/* Neither waits. */
bool handover_send(int socket, int ticket, const int fds[HANDOVER_FDS]);
/* Fails with -EPERM for a message without its sender's ticket, or -EPIPE if none will come. */
int handover_receive(int socket, int fds[HANDOVER_FDS]);
