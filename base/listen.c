#include "base/listen.h"

#include <netdb.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/units.h"

typedef struct addrinfo AddrInfo;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddrInfo, freeaddrinfo)

static const char *port_of(const char *address)
{
	const char *colon = strrchr(address, ':');

	return colon ? colon + 1 : address;
}

int listen_check(const char *address, struct error *err)
{
	int64_t number;

	if (parse_integer(port_of(address), 0, UINT16_MAX, &number, err) < 0)
		return error_set(err, -EINVAL,
				 "cannot read the address '%s'; write it like 127.0.0.1:7470",
				 address);
	return 0;
}

static int resolve(const char *address, struct addrinfo **out, struct error *err)
{
	const char *port = port_of(address);
	g_autofree char *host = port != address ? g_strndup(address, (size_t)(port - 1 - address))
						: g_strdup("127.0.0.1");

	if (listen_check(address, err) < 0)
		return -EINVAL;
	g_strstrip(g_strdelimit(host, "[]", ' '));

	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE };
	int code = getaddrinfo(*host ? host : NULL, port, &hints, out);

	return code ? error_set(err, -EINVAL, "cannot listen on %s: %s; check the host's name",
				address, gai_strerror(code))
		    : 0;
}

static bool is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
	       IN_LOOPBACKNET;
}

bool listen_is_loopback(int fd)
{
	struct sockaddr_in6 address = { 0 }; /* the larger of the two */
	socklen_t len = sizeof(address);

	getsockname(fd, (struct sockaddr *)&address, &len);
	return is_loopback((struct sockaddr *)&address);
}

static char *url_of(int fd)
{
	struct sockaddr_storage address = { 0 };
	socklen_t len = sizeof(address);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	getsockname(fd, (struct sockaddr *)&address, &len);
	getnameinfo((struct sockaddr *)&address, len, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	return g_strdup_printf(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

int listen_on(const char *address, const char *danger, int *out, char **url, struct error *err)
{
	g_autoptr(AddrInfo) found = NULL;
	int rc = resolve(address, &found, err);

	if (rc < 0)
		return rc;
	if (danger && !is_loopback(found->ai_addr))
		return error_set(err, -EINVAL, "anyone who reaches %s %s", address, danger);

	AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return error_set(err, -EIO,
				 "cannot listen on %s: %s; %schoose another with --listen", address,
				 g_strerror(errno),
				 errno == EADDRINUSE ? "stop what uses the port, or " : "");
	*url = url_of(fd);
	*out = take_fd(&fd);
	return 0;
}
