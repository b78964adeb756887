#include "collector/names/shelf.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/lock.h"
#include "base/outfile.h"
#include "collector/names/reader.h"

#define DRAFT_PREFIX ".saccade-" /* as outfile's drafts have it */
#define INDEX ".index"
#define PROGRAM ".debug"
#define SUPPLEMENT ".dwz"
/* Profiles matter more than their names, and share the disk with them. */
#define RESERVED_BYTES (128 << 20)
/* Drafts go to disk in steps, so that the last sync does not hold up the store's. */
#define STEP_BYTES (16 << 20)

struct shelf {
	char *dir;
	uint64_t max_file_bytes;
	pthread_mutex_t adding;
	atomic_bool stop;
	shelf_share_fn *share; /* or NULL */
	void *share_ctx;
};

struct draft {
	struct shelf *shelf;
	char *path; /* NULL once it is kept */
	int fd;
	uint64_t bytes;
	bool is_copy;
};

static char *path_of(const struct shelf *s, const char *id, const char *suffix)
{
	return g_strconcat(s->dir, "/", id, suffix, NULL);
}

static int open_kept(const struct shelf *s, const char *id, const char *suffix)
{
	g_autofree char *path = path_of(s, id, suffix);

	return *id ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

int shelf_open(const char *dir, uint64_t max_file_bytes, struct shelf **out, struct error *err)
{
	g_autoptr(GDir) list =
		g_mkdir_with_parents(dir, 0700) == 0 ? g_dir_open(dir, 0, NULL) : NULL;

	if (!list)
		return error_sys(err, "cannot use the folder %s", dir);

	struct shelf *s = g_new0(struct shelf, 1);
	s->dir = g_strdup(dir);
	s->max_file_bytes = max_file_bytes;
	pthread_mutex_init(&s->adding, NULL);
	for (const char *name; (name = g_dir_read_name(list));) {
		g_autofree char *path = path_of(s, name, "");

		if (g_str_has_prefix(name, DRAFT_PREFIX))
			unlink(path);
	}
	*out = s;
	return 0;
}

bool shelf_is_original(const char *name)
{
	return g_str_has_suffix(name, PROGRAM) || g_str_has_suffix(name, SUPPLEMENT);
}

GBytes *shelf_find(void *shelf, const char *id)
{
	AUTO_CLOSE int fd = is_build_id(id) || is_content_id(id) ? open_kept(shelf, id, INDEX) : -1;
	g_autoptr(GMappedFile) mapped = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);
	g_autoptr(GBytes) index = mapped ? g_mapped_file_get_bytes(mapped) : NULL;

	return index_header(index) ? g_steal_pointer(&index) : NULL;
}

void shelf_share(struct shelf *s, shelf_share_fn *fn, void *ctx)
{
	s->share = fn;
	s->share_ctx = ctx;
}

void shelf_stop(struct shelf *s)
{
	s->stop = true;
}

void shelf_free(struct shelf *s)
{
	if (!s)
		return;
	pthread_mutex_destroy(&s->adding);
	g_free(s->dir);
	g_free(s);
}

static int check_limit(const struct shelf *s, uint64_t bytes, struct error *err)
{
	if (bytes <= s->max_file_bytes)
		return 0;

	g_autofree char *limit = g_format_size_full(s->max_file_bytes, G_FORMAT_SIZE_IEC_UNITS);
	return error_set(
		err, -EFBIG,
		"it is larger than the limit of %s; raise the collector's --max-debug-file", limit);
}

static int check_room(const struct shelf *s, uint64_t bytes, struct error *err)
{
	struct statvfs disk;

	if (statvfs(s->dir, &disk) == 0 && disk.f_blocks > 0 &&
	    (uint64_t)disk.f_bavail * disk.f_frsize < bytes + RESERVED_BYTES)
		return error_set(err, -ENOSPC, "the collector's disk is too full for it");
	return 0;
}

int shelf_check_size(const struct shelf *s, uint64_t bytes, struct error *err)
{
	int rc = check_limit(s, bytes, err);

	return rc < 0 ? rc : check_room(s, bytes, err);
}

int draft_open(struct shelf *s, struct draft **out, struct error *err)
{
	g_autofree char *path = path_of(s, DRAFT_PREFIX "XXXXXX", "");
	int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_set(err, -EIO, "cannot write in %s: %s", s->dir, g_strerror(errno));
	*out = g_memdup2(&(struct draft){ s, g_steal_pointer(&path), fd }, sizeof(struct draft));
	return 0;
}

int draft_write(struct draft *d, const void *data, size_t len, struct error *err)
{
	int rc = check_limit(d->shelf, d->bytes + len, err);

	if (rc == 0 && (d->bytes == 0 || d->bytes / STEP_BYTES < (d->bytes + len) / STEP_BYTES)) {
		sync_file_range(d->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
		rc = check_room(d->shelf, len, err);
	}
	for (size_t done = 0; rc == 0 && done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(d->fd, (const char *)data + done, len - done));

		if (n < 0)
			return error_set(err, -EIO, "cannot write in %s: %s", d->shelf->dir,
					 g_strerror(errno));
		done += (size_t)n;
	}
	d->bytes += len;
	return rc;
}

void draft_mark_as_copy(struct draft *d)
{
	d->is_copy = true;
}

void draft_free(struct draft *d)
{
	if (!d)
		return;
	if (d->path)
		unlink(d->path);
	close_fd(&d->fd);
	g_free(d->path);
	g_free(d);
}

static int keep_draft(struct draft *d, const char *id, const char *suffix, struct error *err)
{
	g_autofree char *path = path_of(d->shelf, id, suffix);

	if (d->shelf->share && !d->is_copy && d->shelf->share(d->shelf->share_ctx, d->fd, err) < 0)
		return -EIO;
	if (fsync(d->fd) < 0 || rename(d->path, path) < 0)
		return error_sys(err, "cannot write %s", path);
	g_free(g_steal_pointer(&d->path));
	return 0;
}

static int keep_index(const struct shelf *s, const char *id, GBytes *index, struct error *err)
{
	g_autofree char *path = path_of(s, id, INDEX);
	g_autoptr(Outfile) file = NULL;
	int rc = outfile_open(path, &file, err);

	if (rc == 0)
		rc = outfile_write(file, g_bytes_get_data(index, NULL), g_bytes_get_size(index),
				   err);
	return rc < 0 ? rc : outfile_publish(file, err);
}

/* The index goes last: if the collector dies before it, adding the file again puts it right. */
static int add_program(struct shelf *s, struct draft *d, struct shelved *out, struct error *err)
{
	AUTO_CLOSE int supplement_fd = open_kept(s, out->file.supplement, SUPPLEMENT);
	g_autoptr(GBytes) old = shelf_find(s, out->file.id);
	g_autoptr(GBytes) index = NULL;
	int rc = reader_index(d->fd, supplement_fd, &s->stop, &index, err);

	if (rc < 0 || !index_is_richer(index, old))
		return rc;
	out->outcome = old ? SHELF_REPLACED : SHELF_ADDED;
	rc = keep_draft(d, out->file.id, PROGRAM, err);
	return rc < 0 ? rc : keep_index(s, out->file.id, index, err);
}

/* Reads a kept file again, if it is one that needs this supplement. */
static int complete(struct shelf *s, const char *id, const char *supplement, int supplement_fd,
		    bool *gained, struct error *err)
{
	g_autoptr(GBytes) old = shelf_find(s, id);
	g_autoptr(GBytes) index = NULL;

	if (!old || strcmp(index_header(old)->supplement, supplement) != 0)
		return 0;

	AUTO_CLOSE int fd = open_kept(s, id, PROGRAM);
	int rc = fd < 0 ? 0 : reader_index(fd, supplement_fd, &s->stop, &index, err);

	if (rc < 0 || !index)
		return rc == -ENOEXEC || rc == -ENODATA ? 0 : rc;
	if (index_is_richer(index, old))
		*gained = true;
	else if (index_header(old)->dwarf != INDEX_DWARF_WAITING ||
		 index_header(index)->functions < index_header(old)->functions)
		return 0;
	return keep_index(s, id, index, err);
}

/* A supplement is as rich as what it does for the files that need it. */
static int add_supplement(struct shelf *s, struct draft *d, struct shelved *out, struct error *err)
{
	AUTO_CLOSE int old_fd = open_kept(s, out->file.id, SUPPLEMENT);
	g_autoptr(GDir) list = g_dir_open(s->dir, 0, NULL);
	bool gained = false;
	int rc = 0;

	for (const char *name; rc == 0 && list && (name = g_dir_read_name(list));) {
		g_autofree char *id = g_strndup(name, strcspn(name, "."));

		if (g_str_has_suffix(name, INDEX))
			rc = complete(s, id, out->file.id, d->fd, &gained, err);
	}
	if (rc < 0 || (old_fd >= 0 && !gained))
		return rc;
	out->outcome = old_fd >= 0 ? SHELF_REPLACED : SHELF_ADDED;
	return keep_draft(d, out->file.id, SUPPLEMENT, err);
}

int shelf_add(struct shelf *s, struct draft *d, const char *expected_id, struct shelved *out,
	      struct error *err)
{
	LOCKED(&s->adding);
	int rc = reader_survey(d->fd, &s->stop, &out->file, err);

	if (rc < 0)
		return rc;
	if (expected_id && strcmp(expected_id, out->file.id) != 0)
		return error_set(err, -ENOEXEC, "it has another ID, %s", out->file.id);
	out->outcome = SHELF_UNCHANGED;
	rc = (out->file.kind == DEBUG_PROGRAM ? add_program : add_supplement)(s, d, out, err);

	AUTO_CLOSE int dir_fd = open(s->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (rc == 0 && (dir_fd < 0 || fsync(dir_fd) < 0))
		return error_sys(err, "cannot write in %s", s->dir);
	return rc;
}
