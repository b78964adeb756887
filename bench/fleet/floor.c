#include "bench/fleet/floor.h"

#include <fcntl.h>

#include "base/fd.h"
#include "batch/codec.h"

#define BATCHES 2000

static int take(int fd, GBytes *bytes, struct error *err)
{
	g_autoptr(Batch) b = NULL;
	size_t len;
	const void *data = g_bytes_get_data(bytes, &len);
	int rc = batch_decode(data, len, &b, err);

	if (rc < 0)
		return rc;
	if (write(fd, data, len) != (ssize_t)len || fsync(fd) < 0)
		return error_sys(err, "append a batch");
	return 0;
}

int floor_measure(const struct drawer *d, const char *path, json_t **out, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	json_int_t samples = 0, making_ns = 0, taking_ns = 0;
	int64_t now = unix_ns();
	uint32_t hosts = d->layout->n_hosts;

	if (fd < 0)
		return error_sys(err, "create %s", path);
	for (uint32_t i = 0; i < BATCHES; i++) {
		int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		g_autoptr(Batch) b =
			draw_batch(d, &d->layout->hosts[i % hosts], now - i / hosts * INTERVAL_NS);
		g_autoptr(GBytes) bytes = NULL;

		b->sequence = i;

		int rc = batch_encode(b, &bytes, err);
		int64_t made = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		if (rc == 0)
			rc = take(fd, bytes, err);
		if (rc < 0)
			return rc;
		taking_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - made;
		making_ns += made - start;
		samples += b->samples->len;
	}
	*out = json_pack("{si sI sI sI}", "batches", BATCHES, "samples", samples, "making_ns",
			 making_ns, "taking_ns", taking_ns);
	return 0;
}
