#include "agent/process/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/fd.h"
#include "symbols/image.h"

#define DEBUG_DIR "/usr/lib/debug"
#define MAX_CACHED_BYTES (48 << 20)
#define ENTRY_OVERHEAD_BYTES 4096
#define DELETED " (deleted)"

struct file_key {
	uint64_t device, inode;
	int64_t size, changed_ns;
};

struct entry {
	struct file_key key;
	struct image *image; /* NULL if it is not an ELF file */
	GList link;          /* in files.by_use */
};

struct files {
	GHashTable *entries;
	GQueue by_use; /* the most recent first */
	size_t bytes;
	struct image *vdso;
	GStringChunk *names;
	uint64_t unreadable;
};

static guint key_hash(const void *key)
{
	return (guint)XXH3_64bits(key, sizeof(struct file_key));
}

static gboolean key_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct file_key)) == 0;
}

static size_t entry_bytes(const struct entry *e)
{
	return ENTRY_OVERHEAD_BYTES + (e->image ? symtab_bytes(e->image->symbols) : 0);
}

static void entry_free(void *entry)
{
	image_free(((struct entry *)entry)->image);
	g_free(entry);
}

/* Every 64-bit process has the same vDSO as this one. */
static struct image *read_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the address as a number */
	const Elf64_Ehdr *h = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	size_t len = h ? h->e_shoff + (size_t)h->e_shnum * h->e_shentsize : 0;
	g_autofree void *copy = g_memdup2(h, len);
	struct image *image = NULL;
	struct error err;

	return copy && image_from_memory(copy, len, &image, &err) == 0 ? image : NULL;
}

struct files *files_new(void)
{
	struct files *f = g_new0(struct files, 1);

	f->entries = g_hash_table_new_full(key_hash, key_equal, NULL, entry_free);
	f->vdso = read_vdso();
	f->names = g_string_chunk_new(1024);
	return f;
}

static int64_t to_ns(struct timespec t)
{
	return CLAMP(t.tv_sec, 0, INT64_MAX / SECOND - 1) * SECOND + t.tv_nsec;
}

/*
 * Opens path without touching what it leads to, if that is still the file that was mapped.
 * Inode numbers are reused, so the file must also be unchanged since. One that the process holds
 * may have been unlinked, which changes its inode but not its content.
 */
static int locate(const char *path, const struct backing *m, bool held, struct stat *st)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
	int64_t mapped_unix_ns = m->time_ns + (unix_ns() - monotonic_ns());

	/* Overlay file systems put their layer in the number's upper bits. */
	if (fd < 0 || fstat(fd, st) < 0 || !S_ISREG(st->st_mode) ||
	    (uint32_t)st->st_ino != (uint32_t)m->inode)
		return -1;
	if (to_ns(st->st_ctim) > mapped_unix_ns && !(held && to_ns(st->st_mtim) <= mapped_unix_ns))
		return -1;
	return take_fd(&fd);
}

static int locate_mapped(uint32_t pid, const struct backing *m, struct stat *st)
{
	g_autofree char *by_range =
		g_strdup_printf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, m->start, m->end);
	g_autofree char *executable = g_strdup_printf("/proc/%u/exe", pid);
	g_autofree char *in_its_root = g_strdup_printf("/proc/%u/root%s", pid, m->path);
	int fd = locate(by_range, m, true, st);

	if (fd < 0)
		fd = locate(executable, m, true, st);
	if (fd < 0)
		fd = locate(in_its_root, m, false, st);
	return fd < 0 ? locate(m->path, m, false, st) : fd;
}

static struct entry *read_entry(struct files *f, int located_fd, const struct file_key *key)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", located_fd);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct error err;

	if (fd < 0)
		return NULL;

	struct entry *e = g_new0(struct entry, 1);
	e->key = *key;
	e->link.data = e;
	if (image_read(fd, DEBUG_DIR, &e->image, &err) < 0)
		f->unreadable++;
	g_hash_table_insert(f->entries, &e->key, e);
	g_queue_push_head_link(&f->by_use, &e->link);
	f->bytes += entry_bytes(e);
	return e;
}

static struct entry *find_entry(struct files *f, uint32_t pid, struct backing *m)
{
	struct stat st;
	AUTO_CLOSE int fd = locate_mapped(pid, m, &st);

	if (fd < 0)
		return NULL;
	struct file_key key = { st.st_dev, st.st_ino, st.st_size, to_ns(st.st_ctim) };

	struct entry *e = g_hash_table_lookup(f->entries, &key);
	return e ? e : read_entry(f, fd, &key);
}

static const struct image *image_of(struct files *f, uint32_t pid, struct backing *m)
{
	if (*m->path != '/')
		return strcmp(m->path, "[vdso]") == 0 && m->start > UINT32_MAX ? f->vdso : NULL;

	struct entry *e = find_entry(f, pid, m);
	if (!e) {
		f->unreadable++;
		return NULL;
	}
	g_queue_unlink(&f->by_use, &e->link);
	g_queue_push_head_link(&f->by_use, &e->link);
	return e->image;
}

static const char *module_name(struct files *f, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	if (!*name)
		return "[anon]";
	if (!g_str_has_suffix(name, DELETED))
		return name;
	g_autofree char *bare = g_strndup(name, strlen(name) - strlen(DELETED));
	return g_string_chunk_insert_const(f->names, bare);
}

bool files_name(struct files *f, const struct process *p, uint64_t address, struct frame *out)
{
	struct mapping *at_address = p ? mappings_at(p->mappings, address) : NULL;
	struct backing *m = at_address ? at_address->own : NULL;

	if (!m)
		return false;

	const struct image *image = image_of(f, p->pid, m);
	/* The offset of anonymous memory is its address, which should not leave the host. */
	uint64_t at = address - m->start + (*m->path == '/' ? m->offset : 0);

	*out = (struct frame){ .module_id = "", .module = module_name(f, m->path), .start = at };
	if (image) {
		out->module_id = image->id;
		out->start = at = image_address(image, at);
		out->name = symtab_find(image->symbols, at, &out->start);
		out->offset = (uint32_t)(at - out->start);
	}
	return true;
}

void files_tidy(struct files *f)
{
	g_string_chunk_clear(f->names);
	/* The newest stays whatever its size, or a huge one would be read again every second. */
	while (f->bytes > MAX_CACHED_BYTES && f->by_use.length > 1) {
		struct entry *e = g_queue_pop_tail_link(&f->by_use)->data;

		f->bytes -= entry_bytes(e);
		g_hash_table_remove(f->entries, &e->key);
	}
}

uint64_t files_take_unreadable(struct files *f)
{
	uint64_t n = f->unreadable;

	f->unreadable = 0;
	return n;
}

void files_free(struct files *f)
{
	if (!f)
		return;
	g_hash_table_unref(f->entries);
	g_string_chunk_free(f->names);
	image_free(f->vdso);
	g_free(f);
}
