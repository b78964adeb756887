#include "agent/names/fetch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "agent/names/errand.h"
#include "base/clock.h"
#include "base/fd.h"

#define DEBUG_DIR "/usr/lib/debug"
#define LOCAL_COPY_BYTES (512 << 10)
#define REMOTE_COPY_BYTES (8 << 20)
#define COMPARED_BYTES 256
#define MAX_PATCHED_BYTES 16

struct comparison {
	struct fetch fetch;
	uint64_t address, offset;
	bool known, same;
};

/* File servers have devices without a major number. Elsewhere, only the one process is at fault. */
static struct errand_key key_of(const struct fetch *f)
{
	bool known_local = f->path_fd >= 0 ? !f->remote : major(f->backing.device) != 0;

	return (struct errand_key){ f->who.uid, f->who.mount_namespace,
				    known_local ? f->who.pids[1] : 0,
				    known_local ? 0 : f->backing.device };
}

static void fetch_init(struct fetch *f, const struct seeker *who, const struct backing *b)
{
	*f = (struct fetch){ *who, *b, .path_fd = -1, .fd = -1 };
	g_ref_string_acquire(b->path);
}

void fetch_free(struct fetch *f)
{
	if (!f)
		return;
	close_fd(&f->path_fd);
	close_fd(&f->fd);
	image_free(f->image);
	g_ref_string_release(f->backing.path);
	g_free(f);
}

static bool run(void (*fn)(void *), struct fetch **f)
{
	if (!errand_run(fn, *f, (GDestroyNotify)fetch_free, key_of(*f)))
		*f = NULL;
	return *f != NULL;
}

static void find(void *fetch)
{
	struct fetch *f = fetch;

	f->path_fd = reach_mapped(&f->who, &f->backing, &f->st);
	if (f->path_fd < 0)
		return;
	f->remote = reach_is_remote(f->path_fd);
	f->ours = reach_is_ours(&f->who, f->path_fd, f->backing.path);
	if (!f->remote && (f->fd = reach_open(f->path_fd)) < 0)
		close_fd(&f->path_fd);
}

struct fetch *fetch_find(const struct seeker *who, const struct backing *b)
{
	g_autoptr(Fetch) f = g_new(struct fetch, 1);

	fetch_init(f, who, b);
	return run(find, &f) && f->path_fd >= 0 ? g_steal_pointer(&f) : NULL;
}

/* Takes path_fd. */
static bool add_debug_file(struct image *image, int path_fd)
{
	AUTO_CLOSE int owned = path_fd;
	AUTO_CLOSE int fd = reach_open(owned);

	return fd >= 0 && image_add_debug_file(image, fd);
}

/* This host's own debug packages serve its containers too. */
static bool add_by_build_id(const struct fetch *f)
{
	const char *id = f->image->id;
	g_autofree char *path = g_strdup_printf(DEBUG_DIR "/.build-id/%.2s/%s.debug", id, id + 2);

	return add_debug_file(f->image, open(path, O_PATH | O_CLOEXEC)) ||
	       (!f->ours && add_debug_file(f->image, reach_readable(&f->who, path, true)));
}

/* Where GDB looks. */
static void add_by_link(const struct fetch *f)
{
	static const char *const places[] = { "%s/%s", "%s/.debug/%s", DEBUG_DIR "%s/%s" };
	g_autofree char *folder = g_path_get_dirname(f->backing.path);
	bool found = false;

	for (size_t i = 0; !found && i < G_N_ELEMENTS(places); i++) {
		g_autofree char *path = g_strdup_printf(places[i], folder, f->image->debug_link);

		found = add_debug_file(f->image, reach_readable(&f->who, path, false));
	}
}

static void read_image(void *fetch)
{
	struct fetch *f = fetch;
	AUTO_CLOSE int remote_fd = f->remote ? reach_open(f->path_fd) : -1;
	struct image_opts opts = { MIN(f->remote ? REMOTE_COPY_BYTES : LOCAL_COPY_BYTES,
				       f->room_bytes),
				   f->room_bytes, f->remote };
	int fd = f->remote ? remote_fd : f->fd;
	struct error err;
	struct stat after;

	if (image_read(fd, &opts, &f->image, &err) == 0 && !f->image->has_symtab &&
	    !(f->image->has_build_id && add_by_build_id(f)) && f->image->debug_link)
		add_by_link(f);
	/* It was being rewritten. */
	if (fstat(fd, &after) < 0 || after.st_size != f->st.st_size ||
	    timespec_ns(after.st_mtim) != timespec_ns(f->st.st_mtim) ||
	    (after.st_nlink && timespec_ns(after.st_ctim) != timespec_ns(f->st.st_ctim)))
		close_fd(&f->path_fd);
}

bool fetch_image(struct fetch **f, size_t room_bytes)
{
	(*f)->room_bytes = room_bytes;
	if (run(read_image, f) && (*f)->path_fd < 0)
		fetch_free(g_steal_pointer(f));
	return *f != NULL;
}

static void compare(void *comparison)
{
	struct comparison *c = comparison;
	const struct seeker *who = &c->fetch.who;
	g_autofree char *path =
		g_strdup_printf("/proc/%u/mem", who->pids[0] ? who->pids[0] : who->pids[1]);
	AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int path_fd = reach_mapped(who, &c->fetch.backing, &c->fetch.st);
	AUTO_CLOSE int fd = reach_open(path_fd);
	uint8_t running[COMPARED_BYTES], stored[COMPARED_BYTES];
	uint64_t back = c->address % COMPARED_BYTES;
	size_t different = 0;

	c->known = fd >= 0 && seeker_still_runs(who) &&
		   pread(memory, running, sizeof(running), (off_t)(c->address - back)) ==
			   sizeof(running);
	if (!c->known ||
	    pread(fd, stored, sizeof(stored), (off_t)(c->offset - back)) != sizeof(stored))
		return;
	for (size_t i = 0; i < sizeof(running); i++)
		different += running[i] != stored[i];
	c->same = different <= MAX_PATCHED_BYTES;
}

bool fetch_same_code(const struct seeker *who, const struct backing *b, uint64_t address,
		     uint64_t offset, bool *known)
{
	struct comparison *c = g_new(struct comparison, 1);
	g_autoptr(Fetch) f = &c->fetch;

	*c = (struct comparison){ .address = address, .offset = offset };
	fetch_init(f, who, b);
	*known = run(compare, &f) && c->known;
	return *known && c->same;
}
