/* Copies a data folder that may be in use. The copy is made beside its place, and then renamed. */
#include "collector/upkeep/backup.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/log.h"
#include "collector/store/store.h"
#include "collector/upkeep/data_folder.h"

#define SEND_BYTES (1 << 30)

/* A file that has gone meanwhile is no part of the folder. */
static int copy_file(const char *from_dir, const char *to_dir, const char *name, struct error *err)
{
	g_autofree char *from = g_build_filename(from_dir, name, NULL);
	g_autofree char *to = g_build_filename(to_dir, name, NULL);
	AUTO_CLOSE int in = open(from, O_RDONLY | O_CLOEXEC);

	if (in < 0)
		return errno == ENOENT ? 0 : error_sys(err, "cannot read %s", from);

	AUTO_CLOSE int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ssize_t sent = out < 0 ? -1 : 1;

	while (sent > 0)
		sent = sendfile(out, in, NULL, SEND_BYTES);
	return sent < 0 ? error_sys(err, "cannot copy %s", from) : 0;
}

/* These files never change in place, and the hidden ones are unfinished. */
static int copy_folder(const char *data, const char *draft, const char *folder, struct error *err)
{
	g_autofree char *from = g_build_filename(data, folder, NULL);
	g_autofree char *to = g_build_filename(draft, folder, NULL);
	g_autoptr(GDir) list = g_dir_open(from, 0, NULL);
	int rc = 0;

	if (!list)
		return errno == ENOENT ? 0 : error_sys(err, "cannot read %s", from);
	if (mkdir(to, 0700) < 0)
		return error_sys(err, "cannot make %s", to);
	for (const char *name; rc == 0 && (name = g_dir_read_name(list));)
		rc = *name == '.' ? 0 : copy_file(from, to, name, err);
	return rc;
}

static int copy_all(const char *data, const char *draft, const char *target, struct error *err)
{
	g_autofree char *from = g_build_filename(data, DATA_STORE, NULL);
	g_autofree char *to = g_build_filename(draft, DATA_STORE, NULL);
	AUTO_CLOSE int fd = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (store_copy_sqlite(from, to, err) < 0 ||
	    copy_folder(data, draft, DATA_SYMBOLS, err) < 0 ||
	    copy_folder(data, draft, DATA_SETTINGS, err) < 0 ||
	    copy_file(data, draft, DATA_ADMIN_TOKEN, err) < 0)
		return -EIO;
	if (syncfs(fd) < 0 || rename(draft, target) < 0 || syncfs(fd) < 0)
		return error_sys(err, "cannot write %s", target);
	return 0;
}

static int remove_one(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
	return remove(path);
}

static bool is_taken(const char *path)
{
	g_autoptr(GDir) list = g_dir_open(path, 0, NULL);

	return list ? g_dir_read_name(list) != NULL : access(path, F_OK) == 0;
}

static int back_up(const char *data, const char *destination, struct error *err)
{
	g_autofree char *store = g_build_filename(data, DATA_STORE, NULL);
	g_autofree char *target = g_canonicalize_filename(destination, NULL);
	g_autofree char *draft = g_strconcat(target, ".unfinished-XXXXXX", NULL);

	if (access(store, R_OK) < 0)
		return error_set(
			err, -EIO,
			"cannot read %s: %s; name the collector's folder with --data, or back a ClickHouse store "
			"up with its own tools",
			store, g_strerror(errno));
	if (is_taken(target))
		return error_set(err, -EEXIST,
				 "%s exists, and a backup replaces nothing; name a new folder",
				 destination);
	if (!g_mkdtemp_full(draft, 0700))
		return error_sys(err, "cannot make %s", destination);

	int rc = copy_all(data, draft, target, err);
	if (rc < 0)
		nftw(draft, remove_one, 4, FTW_DEPTH | FTW_PHYS);
	return rc;
}

int backup_main(int argc, char **argv)
{
	static const struct flag flags[] = { DATA_FLAG, { 0 } };
	static const struct usage usage = {
		"saccade-collector backup",
		"[--data DIR] FOLDER",
		"Copies the data folder into a new FOLDER, also while a collector uses it.\n"
		"To restore it, start a collector with --data FOLDER.",
		{ flags },
		false,
	};
	AUTO_ARGS struct args args = { 0 };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;
	if (!args.operands[0] || !*args.operands[0] || args.operands[1])
		return usage_fail(&usage, "name one new folder for the copy");

	g_autofree char *data = data_folder(args.flags);
	signal(SIGXFSZ, SIG_IGN);
	if (back_up(data, args.operands[0], &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	log_info("copied %s to %s", data, args.operands[0]);
	return STATUS_DONE;
}
