#include "collector/http/linger.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

#define LINGER_NS (10 * SECOND)
#define GULP_BYTES (4 << 20)

void linger_add(struct lingerers *l, int fd, int64_t now_ns)
{
	int copy = l->count < LINGER_MAX ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (copy < 0)
		return;
	l->sockets[l->count].fd = copy;
	l->sockets[l->count++].until_ns = now_ns + LINGER_NS;
}

/* With MSG_TRUNC, TCP drops the bytes without copying them. */
static bool is_still_open(int fd)
{
	static char nowhere[GULP_BYTES];
	ssize_t n = recv(fd, nowhere, sizeof(nowhere), MSG_DONTWAIT | MSG_TRUNC);

	return n > 0 || (n < 0 && errno == EAGAIN);
}

void linger_drain(struct lingerers *l, int64_t now_ns)
{
	if (now_ns < l->next_ns)
		return;
	for (unsigned int i = l->count; i-- > 0;) {
		if (now_ns < l->sockets[i].until_ns && is_still_open(l->sockets[i].fd))
			continue;
		close(l->sockets[i].fd);
		l->sockets[i] = l->sockets[--l->count];
	}
	if (l->count)
		l->next_ns = now_ns + LINGER_EVERY_MS * MS;
}
