#include "exporter/spool.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/fd.h"
#include "base/folder.h"
#include "base/log.h"
#include "batch/envelope.h"

/* The number is the format's version. */
#define FOLDER "spool.1"
#define LEDGER "ledger"
#define LEDGER_PAGES 2
/* Whatever has been put in a file's place, opening it must neither hang nor lead elsewhere. */
#define SAFELY (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

struct spool {
	char *state_dir, *dir, *ledger_path;
	int lock_fd;
	uint64_t generation;
	uint8_t page[LEDGER_PAGE_BYTES]; /* as last written */
};

static int claim(struct spool *s, struct error *err)
{
	return folder_claim(s->state_dir, "agent", "--state-dir", &s->lock_fd, err);
}

static int sync_folder(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? error_sys(err, "cannot write to %s", path) : 0;
}

static bool is_claimed(const struct spool *s)
{
	struct stat locked, named;

	return fstat(s->lock_fd, &locked) == 0 && stat(s->state_dir, &named) == 0 &&
	       locked.st_dev == named.st_dev && locked.st_ino == named.st_ino;
}

/* The folder may be wiped or moved while the agent runs, and the lock with it. */
static int make_folder(struct spool *s, struct error *err)
{
	if (!is_claimed(s)) {
		close_fd(&s->lock_fd);
		if (claim(s, err) < 0)
			return -EIO;
	}
	if (access(s->dir, W_OK | X_OK) == 0)
		return 0;
	if (errno != ENOENT || mkdir(s->dir, 0700) < 0)
		return error_sys(err, "cannot write to %s", s->dir);
	return sync_folder(s->state_dir, err);
}

int spool_open(const char *state_dir, struct spool **out, struct error *err)
{
	struct spool *s = g_new0(struct spool, 1);

	s->state_dir = g_strdup(state_dir);
	s->dir = g_build_filename(state_dir, FOLDER, NULL);
	s->ledger_path = g_build_filename(s->dir, LEDGER, NULL);
	s->lock_fd = -1;

	int rc = claim(s, err);
	if (rc == 0 && make_folder(s, err) == -EACCES)
		rc = error_set(err, -EACCES,
			       "%s is not this user's; chown it, or choose another --state-dir",
			       s->dir);
	if (rc < 0)
		spool_free(s);
	else
		*out = s;
	return rc;
}

static int by_order(const void *a, const void *b)
{
	uint64_t x = (*(struct parcel *const *)a)->tag.order;
	uint64_t y = (*(struct parcel *const *)b)->tag.order;

	return COMPARE(x, y);
}

GPtrArray *spool_list(struct spool *s)
{
	g_autoptr(GDir) dir = g_dir_open(s->dir, 0, NULL);
	GPtrArray *parcels = g_ptr_array_new();
	const char *name;

	while (dir && (name = g_dir_read_name(dir))) {
		g_autofree char *path = g_build_filename(s->dir, name, NULL);
		struct parcel_tag tag;
		struct stat st;

		/* One that has grown beyond any batch must not push the others out. */
		if (parcel_parse_name(name, &tag) && lstat(path, &st) == 0)
			g_ptr_array_add(parcels,
					parcel_new(&tag,
						   st.st_size > ENVELOPE_MAX_BYTES ? 0 : st.st_size,
						   PARCEL_DISK));
		else if (strcmp(name, LEDGER) != 0)
			log_warn("%s is not a file of the spool; leaving it alone", path);
	}
	g_ptr_array_sort(parcels, by_order);
	return parcels;
}

void spool_read_ledger(struct spool *s, struct ledger *out)
{
	AUTO_CLOSE int fd = open(s->ledger_path, O_RDONLY | SAFELY);
	g_autofree struct ledger *found = g_new0(struct ledger, 1);
	uint8_t page[LEDGER_PAGE_BYTES];
	uint64_t generation;
	bool damaged = fd < 0 && errno != ENOENT;

	out->samples = out->len = 0;
	for (off_t i = 0; fd >= 0 && i < LEDGER_PAGES; i++) {
		memset(page, 0, sizeof(page));

		ssize_t n = pread(fd, page, sizeof(page), i * LEDGER_PAGE_BYTES);
		if (!ledger_decode(page, found, &generation)) {
			damaged |= n < 0 || page[0] != 0;
		} else if (generation > s->generation) {
			s->generation = generation;
			*out = *found;
		}
	}
	if (damaged)
		log_warn("%s is damaged; some earlier drops may show only as gaps", s->ledger_path);
}

static int write_at(int fd, const void *data, size_t len, off_t offset)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = pwrite(fd, (const char *)data + done, len - done, offset + (off_t)done);

		if (n < 0)
			return -1;
		done += (size_t)n;
	}
	return 0;
}

/* The pages take turns, so that a write which is cut short leaves the one before it. */
int spool_write_ledger(struct spool *s, const struct ledger *l, struct error *err)
{
	uint8_t page[LEDGER_PAGE_BYTES];
	struct stat st;
	bool is_whole =
		stat(s->ledger_path, &st) == 0 && st.st_size >= LEDGER_PAGES * (off_t)sizeof(page);

	ledger_encode(l, s->generation, page);
	if (is_whole && memcmp(page, s->page, sizeof(page)) == 0)
		return 0;

	int rc = make_folder(s, err);
	if (rc < 0)
		return rc;

	AUTO_CLOSE int fd = open(s->ledger_path, O_RDWR | O_CREAT | SAFELY, 0600);
	uint64_t generation = s->generation + 1;

	ledger_encode(l, generation, page);
	if (fd < 0 || (errno = posix_fallocate(fd, 0, LEDGER_PAGES * sizeof(page))) != 0 ||
	    write_at(fd, page, sizeof(page), (off_t)(generation % LEDGER_PAGES * sizeof(page))) <
		    0 ||
	    fdatasync(fd) < 0)
		return error_sys(err, "cannot write %s", s->ledger_path);
	s->generation = generation;
	memcpy(s->page, page, sizeof(page));
	return is_whole ? 0 : sync_folder(s->dir, err);
}

static char *path_of(const struct spool *s, const struct parcel_tag *tag)
{
	g_autofree char *name = parcel_file_name(tag);

	return g_build_filename(s->dir, name, NULL);
}

/* Under its own name from the start: if the agent dies meanwhile, the next one counts it. */
int spool_write(struct spool *s, const struct parcel_tag *tag, GBytes *bytes, struct error *err)
{
	g_autofree char *path = path_of(s, tag);
	int rc = make_folder(s, err);

	if (rc < 0)
		return rc;

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | SAFELY, 0600);
	if (fd < 0 || write_at(fd, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), 0) < 0 ||
	    fdatasync(fd) < 0)
		return error_sys(err, "cannot write to %s", s->dir);
	return sync_folder(s->dir, err);
}

int spool_read(struct spool *s, const struct parcel_tag *tag, GBytes **out, struct error *err)
{
	g_autofree char *path = path_of(s, tag);
	AUTO_CLOSE int fd = open(path, O_RDONLY | SAFELY);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0) {
		int rc = error_sys(err, "cannot read %s", path);

		return rc == -EMFILE || rc == -ENFILE || rc == -ENOMEM ? -EAGAIN : rc;
	}

	size_t len = st.st_size > ENVELOPE_MAX_BYTES ? 0 : (size_t)st.st_size;
	g_autofree void *data = g_malloc(len + 1);
	ssize_t n = read(fd, data, len);

	if (n < 0)
		return error_sys(err, "cannot read %s", path);

	g_autoptr(GBytes) bytes = g_bytes_new_take(g_steal_pointer(&data), (size_t)n);
	if (parcel_hash(bytes) != tag->hash)
		return error_set(err, -EBADMSG, "its file in %s was cut short or changed", s->dir);
	*out = g_steal_pointer(&bytes);
	return 0;
}

void spool_remove(struct spool *s, const struct parcel_tag *tag)
{
	g_autofree char *path = path_of(s, tag);

	/* What cannot be removed now is found again at the next start. */
	remove(path);
}

void spool_free(struct spool *s)
{
	if (!s)
		return;
	close_fd(&s->lock_fd);
	g_free(s->state_dir);
	g_free(s->dir);
	g_free(s->ledger_path);
	g_free(s);
}
