#include "agent/counting/handover.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"

#define ALL_FDS (1 + HANDOVER_FDS)

union control {
	struct cmsghdr aligned;
	char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(ALL_FDS * sizeof(int))];
};

int handover_ticket(void)
{
	const struct bpf_insn nothing[] = { { BPF_ALU64 | BPF_MOV | BPF_K },
					    { BPF_JMP | BPF_EXIT } };

	return MAX(-1, bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "count_ticket", "Dual MIT/GPL",
				     nothing, G_N_ELEMENTS(nothing), NULL));
}

static bool is_ticket_of(int fd, uid_t sender)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *kind = g_file_read_link(path, NULL);
	struct bpf_prog_info info = { 0 };
	__u32 len = sizeof(info);

	/* Maps and links answer the same question, with other fields. */
	return g_strcmp0(kind, "anon_inode:bpf-prog") == 0 &&
	       bpf_obj_get_info_by_fd(fd, &info, &len) == 0 &&
	       info.type == BPF_PROG_TYPE_PERF_EVENT && info.created_by_uid == sender;
}

static socklen_t address_of(const char *name, struct sockaddr_un *out)
{
	*out = (struct sockaddr_un){ AF_UNIX };
	g_strlcpy(out->sun_path + 1, name, sizeof(out->sun_path) - 1);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(out->sun_path + 1));
}

static int learn_senders(int socket)
{
	return setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int));
}

int handover_listen(const char *name)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	socklen_t len = address_of(name, &address);

	if (fd < 0 || learn_senders(fd) < 0 || bind(fd, (struct sockaddr *)&address, len) < 0)
		return -1;
	return take_fd(&fd);
}

bool handover_send(int socket, int ticket, const int fds[HANDOVER_FDS])
{
	union control control = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_SPACE(ALL_FDS * sizeof(int)) };
	int all[ALL_FDS] = { ticket, fds[0], fds[1] };

	control.aligned = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(all)),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.aligned), all, sizeof(all));
	return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

/* The far end goes with the question, so the near one hangs up if nobody is left to answer. */
int handover_ask(const char *name, int ticket)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	socklen_t len = address_of(name, &address);
	int pair[2];

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, len) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -1;

	AUTO_CLOSE int near = pair[0], far = pair[1];

	if (learn_senders(near) < 0 || !handover_send(fd, ticket, (int[]){ far, far }))
		return -1;
	return take_fd(&near);
}

int handover_receive(int socket, int fds[HANDOVER_FDS])
{
	union control control;
	char byte;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int all[sizeof(control) / sizeof(int)];
	struct ucred sender = { .uid = (uid_t)-1 };
	ssize_t got = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	size_t n = 0;

	if (got < 0)
		return -EPIPE;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
		if (c->cmsg_type == SCM_CREDENTIALS)
			memcpy(&sender, CMSG_DATA(c), sizeof(sender));
		if (c->cmsg_type == SCM_RIGHTS) {
			n = (c->cmsg_len - CMSG_LEN(0)) / sizeof(int);
			memcpy(all, CMSG_DATA(c), n * sizeof(int));
		}
	}

	bool trusted = n == ALL_FDS && is_ticket_of(all[0], sender.uid);

	for (size_t i = 0; i < n; i++) {
		if (trusted && i > 0)
			fds[i - 1] = all[i];
		else
			close_fd(&all[i]);
	}
	return trusted ? 0 : got == 0 ? -EPIPE : -EPERM;
}
