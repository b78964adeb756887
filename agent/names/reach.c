#include "agent/names/reach.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "agent/process/procfs.h"
#include "base/clock.h"
#include "base/fd.h"

#define OWN_PIDS 2
#define MAX_LISTED_MAPPINGS 4096
#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

struct seeker seeker_of(struct processes *table, const struct process *p,
			const struct sample_record *r)
{
	const struct process *parent = processes_find(table, p->parent);

	return (struct seeker){
		{ r->visible_tid == r->pid ? 0 : r->visible_tid, r->pid, p->parent,
		  parent ? parent->parent : 0 },
		r->uid,
		r->mount_namespace,
		r->started_ns,
		r->start_stack,
		(int64_t)r->window.closed_ns,
	};
}

/* The seeker's PIDs in turn, and after them this process. NULL for a gap. */
static char *proc_path(const struct seeker *who, size_t i, const char *name)
{
	if (i == SEEKER_PIDS)
		return g_strconcat("/proc/self/", name, NULL);
	return who->pids[i] ? g_strdup_printf("/proc/%u/%s", who->pids[i], name) : NULL;
}

static int open_proc(const struct seeker *who, size_t i, const char *name)
{
	g_autofree char *path = proc_path(who, i, name);

	return path ? open(path, O_PATH | O_CLOEXEC) : -1;
}

static bool shares_mounts(const struct seeker *who, size_t i)
{
	g_autofree char *path = proc_path(who, i, "ns/mnt");
	struct stat st;

	return path && stat(path, &st) == 0 && st.st_ino == who->mount_namespace;
}

static int open_in_root(const struct seeker *who, size_t i, const char *path, uint64_t resolve)
{
	AUTO_CLOSE int root = open_proc(who, i, "root");
	struct open_how how = { O_PATH | O_CLOEXEC, 0,
				RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve };

	return root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

static uint32_t type_of(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) == 0 ? (uint32_t)fs.f_type : 0;
}

/* An overlay tells nothing of its layers but a file's attributes. File servers lack this one. */
static bool is_on_local_layer(int fd)
{
	struct statx st;

	return statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &st) == 0 &&
	       (S_ISDIR(st.stx_mode) || (st.stx_attributes_mask & STATX_ATTR_NODUMP));
}

bool reach_is_remote(int fd)
{
	static const uint32_t local[] = { EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
					  OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,     RAMFS_MAGIC,
					  HUGETLBFS_MAGIC,       SQUASHFS_MAGIC,  F2FS_SUPER_MAGIC,
					  EROFS_SUPER_MAGIC_V1,  ZFS_MAGIC,       BCACHEFS_MAGIC };
	uint32_t type = type_of(fd);

	for (size_t i = 0; i < G_N_ELEMENTS(local); i++)
		if (type == local[i])
			return type == OVERLAYFS_SUPER_MAGIC && !is_on_local_layer(fd);
	return true;
}

/* Their stat() and the kernel's record of a mapping give different devices. */
static bool is_layered(int fd)
{
	uint32_t type = type_of(fd);

	return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC || type == BCACHEFS_MAGIC;
}

static bool may_read(const struct seeker *who, const struct stat *st)
{
	return who->uid == 0 || st->st_uid == who->uid || (st->st_mode & S_IROTH);
}

static bool is_from_before(int64_t time_ns, struct timespec changed)
{
	int64_t now_ns = unix_ns();

	/* A time in the future was written before the clock was set back. */
	return timespec_ns(changed) <= time_ns + (now_ns - monotonic_ns()) ||
	       timespec_ns(changed) > now_ns + SECOND;
}

/* Files' times lag by up to a tick, in which a process can run and its file be rewritten. */
bool reach_predates_sample(const struct seeker *who, struct timespec changed)
{
	return is_from_before(who->alive_ns - coarse_tick_ns(), changed);
}

bool reach_predates_mapping(const struct backing *b, struct timespec changed)
{
	return is_from_before(b->time_ns, changed);
}

/*
 * A mapping shows what its file holds at the time, except that an overlay writes to a copy. Only
 * the time of change is proof, since `cp -p` sets the other one back.
 */
static bool holds_what_ran(const struct seeker *who, const struct backing *b, int fd,
			   const struct stat *st)
{
	return reach_predates_sample(who, st->st_ctim) &&
	       (reach_predates_mapping(b, st->st_ctim) || type_of(fd) != OVERLAYFS_SUPER_MAGIC ||
		(!st->st_nlink && reach_predates_mapping(b, st->st_mtim)));
}

/* Overlay file systems put their layer in the number's upper bits. */
static bool has_inode(int fd, const struct backing *b, struct stat *st)
{
	return fd >= 0 && fstat(fd, st) == 0 && S_ISREG(st->st_mode) &&
	       (uint32_t)st->st_ino == (uint32_t)b->inode;
}

static bool is_exactly(const struct backing *b, const struct stat *st)
{
	return st->st_dev == b->device && st->st_ino == b->inode;
}

bool seeker_still_runs(const struct seeker *who)
{
	struct program now;

	return procfs_program(who->pids[0] ? who->pids[0] : who->pids[1], &now) &&
	       now.start_stack == who->start_stack &&
	       procfs_started_at(who->pids[1], who->started_ns);
}

static int reach_held(const struct seeker *who, size_t i, const char *name, const struct backing *b,
		      struct stat *st)
{
	AUTO_CLOSE int fd = open_proc(who, i, name);

	if (!has_inode(fd, b, st) || (!is_exactly(b, st) && !is_layered(fd)))
		return -1;
	/* The kernel lets nobody write to a program while it runs. */
	if (holds_what_ran(who, b, fd, st) || (strcmp(name, "exe") == 0 && seeker_still_runs(who)))
		return take_fd(&fd);
	return -1;
}

static int reach_by_path(const struct seeker *who, size_t i, const struct backing *b,
			 struct stat *st)
{
	bool same_mounts = shares_mounts(who, i);
	/* A path from other mounts must not set off this one's automounter. */
	AUTO_CLOSE int fd = open_in_root(who, i, b->path,
					 RESOLVE_NO_SYMLINKS | (same_mounts ? 0 : RESOLVE_NO_XDEV));

	if (!has_inode(fd, b, st) ||
	    !(is_exactly(b, st) || (same_mounts && is_layered(fd) && may_read(who, st))))
		return -1;
	return holds_what_ran(who, b, fd, st) ? take_fd(&fd) : -1;
}

/* The mapping may have been split, or lie under a copy, while the file's data is still mapped. */
static int reach_by_listing(const struct seeker *who, size_t i, const struct backing *b,
			    struct stat *st)
{
	g_autofree char *path = proc_path(who, i, "map_files");
	g_autoptr(GDir) folder = path ? g_dir_open(path, 0, NULL) : NULL;
	const char *range;
	int fd = -1;

	for (int n = 0;
	     folder && fd < 0 && n < MAX_LISTED_MAPPINGS && (range = g_dir_read_name(folder));
	     n++) {
		g_autofree char *name = g_strconcat("map_files/", range, NULL);

		fd = reach_held(who, i, name, b, st);
	}
	return fd;
}

int reach_mapped(const struct seeker *who, const struct backing *b, struct stat *st)
{
	g_autofree char *by_range =
		g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, b->start, b->end);
	int fd = -1;

	for (size_t i = 0; fd < 0 && i < OWN_PIDS; i++) {
		fd = reach_held(who, i, by_range, b, st);
		if (fd < 0)
			fd = reach_held(who, i, "exe", b, st);
	}
	for (size_t i = 0; fd < 0 && i <= SEEKER_PIDS; i++)
		fd = reach_by_path(who, i, b, st);
	for (size_t i = 0; fd < 0 && i < OWN_PIDS; i++)
		fd = reach_by_listing(who, i, b, st);
	return fd;
}

/* The nearest root that is still there decides. */
static int open_in_its_root(const struct seeker *who, const char *path, uint64_t resolve)
{
	for (size_t i = 0; i <= SEEKER_PIDS; i++)
		if (shares_mounts(who, i))
			return open_in_root(who, i, path, resolve);
	return -1;
}

int reach_readable(const struct seeker *who, const char *path, bool through_links)
{
	AUTO_CLOSE int fd = open_in_its_root(who, path, through_links ? 0 : RESOLVE_NO_SYMLINKS);
	struct stat st;

	return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && may_read(who, &st)
		       ? take_fd(&fd)
		       : -1;
}

int reach_folder(const struct seeker *who, const char *path)
{
	return open_in_its_root(who, path, 0);
}

int reach_entry(int folder, const char *name)
{
	struct open_how how = { O_PATH | O_CLOEXEC | O_NOFOLLOW, 0, RESOLVE_NO_XDEV };

	return (int)syscall(SYS_openat2, folder, name, &how, sizeof(how));
}

static char *own_path(int fd)
{
	return g_strdup_printf("/proc/self/fd/%d", fd);
}

int reach_open(int path_fd)
{
	g_autofree char *path = own_path(path_fd);

	/* A lease would make the call wait for its holder. */
	return path_fd < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool reach_is_ours(const struct seeker *who, int fd, const char *path)
{
	g_autofree char *link = own_path(fd), *ours = g_file_read_link(link, NULL);

	return shares_mounts(who, SEEKER_PIDS) && g_strcmp0(ours, path) == 0 &&
	       !could_be_copy(path);
}
