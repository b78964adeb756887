#include "batch/recording.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "batch/codec.h"
#include "batch/envelope.h"

static int map_file(const char *path, GMappedFile **out, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	g_autoptr(GError) why = NULL;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return error_sys(err, "cannot read %s", path);
	if (!S_ISREG(st.st_mode))
		return error_set(err, -EINVAL, "%s is not a regular file; name a recording", path);
	if (st.st_size == 0)
		return error_set(err, -ENODATA, "%s is empty; make a recording with saccade record",
				 path);
	*out = g_mapped_file_new_from_fd(fd, FALSE, &why);
	return *out ? 0 : error_set(err, -EIO, "cannot read %s: %s", path, why->message);
}

int recording_read(const char *path, recording_fn *fn, void *ctx, struct recording_damage *damage,
		   struct error *err)
{
	g_autoptr(GMappedFile) file = NULL;
	int rc = map_file(path, &file, err);

	if (rc < 0)
		return rc;

	const char *data = g_mapped_file_get_contents(file);
	size_t len = g_mapped_file_get_length(file), whole = 0;

	damage->places = 0;
	for (size_t at = 0, size = 0; at < len; at += size) {
		g_autoptr(Batch) b = NULL;
		struct error why;

		if (envelope_measure(data + at, len - at, &size, &why) < 0 ||
		    batch_decode(data + at, size, &b, &why) < 0) {
			if (damage->places++ == 0)
				error_format(&damage->first, "at byte %zu, %s", at, why.text);
			/* The length may be what is damaged, so search instead of trusting it. */
			size = 1 + envelope_find(data + at + 1, len - at - 1);
			continue;
		}

		g_autoptr(GBytes) encoded = g_bytes_new(data + at, size);
		rc = fn(ctx, &(struct recording_entry){ b, encoded, (double)at / (double)len },
			err);
		if (rc < 0)
			return rc;
		whole++;
	}
	if (whole == 0)
		return error_set(err, -EBADMSG, "%s is not a usable recording: %s", path,
				 damage->first.text);
	return 0;
}
