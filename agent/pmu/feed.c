#include "agent/pmu/feed.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int feed_map(int fd, size_t bytes, const char *what, struct feed *out, struct error *err)
{
	void *page = mmap(NULL, (size_t)getpagesize() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
			  fd, 0);

	if (page == MAP_FAILED)
		return error_set(
			err, -ENOMEM,
			"map %s: %s; raise the limit on locked memory, or grant CAP_IPC_LOCK", what,
			g_strerror(errno));
	*out = (struct feed){ bytes, page };
	return 0;
}

void feed_unmap(struct feed *f)
{
	munmap(f->page, (size_t)getpagesize() + f->bytes);
}

size_t feed_waiting_bytes(const struct feed *f)
{
	return __atomic_load_n(&f->page->data_head, __ATOMIC_ACQUIRE) - f->page->data_tail;
}

static void copy_out(const struct feed *f, void *out, size_t len)
{
	const char *data = (const char *)f->page + f->page->data_offset;
	size_t at = f->page->data_tail % f->bytes, first = MIN(len, f->bytes - at);

	memcpy(out, data + at, first);
	memcpy((char *)out + first, data, len - first);
}

bool feed_take(const struct feed *f, void *record, size_t room)
{
	struct perf_event_header header;

	if (feed_waiting_bytes(f) == 0)
		return false;
	copy_out(f, &header, sizeof(header));
	copy_out(f, record, MIN(header.size, room));
	__atomic_store_n(&f->page->data_tail, f->page->data_tail + header.size, __ATOMIC_RELEASE);
	return true;
}
