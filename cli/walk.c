#include "cli/walk.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/intern.h"

int open_regular(const char *path)
{
	struct stat st;

	/* Merely opening a device can have effects. */
	if (stat(path, &st) < 0)
		return -errno;
	if (!S_ISREG(st.st_mode))
		return -EINVAL;

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

static bool is_new(struct intern *seen, int fd)
{
	struct stat st;
	bool added = true;

	if (fstat(fd, &st) == 0)
		intern_add(seen, (uint64_t[]){ st.st_dev, st.st_ino }, 2 * sizeof(uint64_t),
			   &added);
	return added;
}

static void visit(struct intern *seen, const FTSENT *e, walk_fn *fn, void *ctx)
{
	struct walked file = { e->fts_path, e->fts_level == FTS_ROOTLEVEL, -1 };
	bool unreadable = e->fts_info == FTS_DNR || e->fts_info == FTS_ERR || e->fts_info == FTS_NS;
	int rc = unreadable ? error_code(e->fts_errno) : open_regular(e->fts_path);
	AUTO_CLOSE int fd = MAX(rc, -1);
	/* Trees of debug files are full of links to programs that are not installed. */
	bool dangles = !file.named && e->fts_info == FTS_SL && (rc == -ENOENT || rc == -ELOOP);

	if (fd >= 0 && !is_new(seen, fd))
		return;
	file.fd = fd;
	if (rc < 0 && rc != -EINVAL && !dangles)
		file.reason = g_strerror(-rc);
	fn(ctx, &file);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

void walk(const char *const *paths, walk_fn *fn, void *ctx)
{
	g_autoptr(Intern) seen = intern_new();

	for (const char *const *path = paths; *path; path++) {
		FTS *tree = fts_open((char *[]){ (char *)*path, NULL },
				     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);

		if (!tree) {
			fn(ctx, &(struct walked){ *path, true, -1, g_strerror(errno) });
			continue;
		}
		for (const FTSENT *e; (e = fts_read(tree));)
			if (e->fts_info != FTS_D && e->fts_info != FTS_DP)
				visit(seen, e, fn, ctx);
		fts_close(tree);
	}
}
