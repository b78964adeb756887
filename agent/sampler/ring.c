#include "agent/sampler/ring.h"

#include <glib.h>
#include <linux/bpf.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/fd.h"

struct ring {
	int poll_fd;
	size_t bytes, page, mapped;
	uint64_t *read_to;
	char *written; /* a page that starts with the writers' position, then the records */
	uint64_t next;
};

int ring_open(int map_fd, size_t bytes, size_t largest_record, struct ring **out, struct error *err)
{
	struct ring *r = g_new(struct ring, 1);
	size_t page = (size_t)getpagesize();

	/* The kernel repeats the ring after its end, so that a record can run over that. */
	*r = (struct ring){ epoll_create1(EPOLL_CLOEXEC), bytes, page,
			    page + bytes + largest_record };
	r->read_to = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
	r->written = mmap(NULL, r->mapped, PROT_READ, MAP_SHARED, map_fd, (off_t)page);
	/* The map itself is readable whenever it holds a record. */
	if (r->read_to == MAP_FAILED || r->written == MAP_FAILED ||
	    epoll_ctl(r->poll_fd, EPOLL_CTL_ADD, map_fd,
		      &(struct epoll_event){ EPOLLIN | EPOLLET }) < 0) {
		int rc = error_sys(err, "map the buffer of samples");

		ring_free(r);
		return rc;
	}
	*out = r;
	return 0;
}

const void *ring_peek(struct ring *r, size_t *len)
{
	uint64_t at = *r->read_to;
	const char *record = r->written + r->page + at % r->bytes;

	if (at == __atomic_load_n((const uint64_t *)r->written, __ATOMIC_ACQUIRE))
		return NULL;

	uint32_t header = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
	if (header & BPF_RINGBUF_BUSY_BIT)
		return NULL;
	*len = header; /* the programs discard none */
	r->next = at + BPF_RINGBUF_HDR_SZ + ((*len + 7) & ~(size_t)7);
	return record + BPF_RINGBUF_HDR_SZ;
}

void ring_pop(struct ring *r)
{
	__atomic_store_n(r->read_to, r->next, __ATOMIC_RELEASE);
}

int ring_fd(const struct ring *r)
{
	return r->poll_fd;
}

void ring_answer(const struct ring *r)
{
	epoll_wait(r->poll_fd, &(struct epoll_event){ 0 }, 1, 0);
}

void ring_free(struct ring *r)
{
	if (!r)
		return;
	if (r->read_to != MAP_FAILED)
		munmap(r->read_to, r->page);
	if (r->written != MAP_FAILED)
		munmap(r->written, r->mapped);
	close_fd(&r->poll_fd);
	g_free(r);
}
