#include "base/outfile.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/log.h"

struct outfile {
	int fd;
	char *path;
	char *draft; /* NULL once writes go to path itself */
	bool replaces;
};

static int open_draft(struct outfile *f, const struct stat *old)
{
	g_autofree char *dir = g_path_get_dirname(f->path);
	g_autofree char *draft = g_build_filename(dir, ".saccade-XXXXXX", NULL);

	/* A rename would get around the old file's write protection. */
	if (old && access(f->path, W_OK) < 0)
		return -1;

	int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, old ? (int)old->st_mode & 0777 : 0666);
	if (fd >= 0)
		f->draft = g_steal_pointer(&draft);
	/* A user's file stays theirs under sudo. Only root can give one away. */
	if (fd >= 0 && old && geteuid() == 0 && fchown(fd, old->st_uid, old->st_gid) < 0)
		log_warn("%s will belong to root: %s", f->path, g_strerror(errno));
	f->replaces = old && old->st_size > 0;
	return fd;
}

/* /dev/stdout may lead to a log that the shell has opened for appending. -1 if it is no such file.
 */
static int stream_of(const struct stat *file)
{
	struct stat st;

	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstat(fd, &st) == 0 && st.st_dev == file->st_dev && st.st_ino == file->st_ino)
			return fd;
	return -1;
}

int outfile_open(const char *path, struct outfile **out, struct error *err)
{
	g_autoptr(Outfile) f = g_new0(struct outfile, 1);
	struct stat old;
	bool exists = stat(path, &old) == 0;
	bool usable = exists || (errno == ENOENT && *path && !g_str_has_suffix(path, "/"));
	char *real = exists ? realpath(path, NULL) : NULL;

	f->path = real ? real : g_strdup(path);
	if (!usable)
		f->fd = -1;
	else if (exists && !S_ISREG(old.st_mode))
		f->fd = open(path, O_WRONLY | O_CLOEXEC);
	else if (exists && stream_of(&old) >= 0)
		f->fd = fcntl(stream_of(&old), F_DUPFD_CLOEXEC, 0);
	else
		f->fd = open_draft(f, exists ? &old : NULL);
	if (f->fd < 0)
		return error_sys(err, "cannot write %s", path);
	*out = g_steal_pointer(&f);
	return 0;
}

int outfile_write(struct outfile *f, const void *data, size_t len, struct error *err)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(f->fd, (const char *)data + done, len - done));

		if (n < 0)
			return error_sys(err, "cannot write %s", f->path);
		done += (size_t)n;
	}
	return 0;
}

int outfile_publish(struct outfile *f, struct error *err)
{
	if (!f->draft)
		return 0;
	if (fsync(f->fd) < 0 || rename(f->draft, f->path) < 0)
		return error_sys(err, "cannot write %s", f->path);
	g_free(g_steal_pointer(&f->draft));
	f->replaces = false;
	return 0;
}

bool outfile_would_replace(const struct outfile *f)
{
	return f->replaces;
}

void outfile_free(struct outfile *f)
{
	if (!f)
		return;
	if (f->draft)
		unlink(f->draft);
	close_fd(&f->fd);
	g_free(f->draft);
	g_free(f->path);
	g_free(f);
}
