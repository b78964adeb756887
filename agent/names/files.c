#include "agent/names/files.h"

#include <string.h>
#include <xxhash.h>

#include "agent/names/allowance.h"
#include "agent/names/fetch.h"
#include "agent/names/memo.h"
#include "agent/overhead/laps.h"
#include "base/clock.h"
#include "base/fd.h"

#define MAX_MEMO_BYTES (3 << 20)
#define FILE_OVERHEAD_BYTES 4096
#define MAX_FILES 1024
#define MAX_OPEN 128
/* The wait after a failure starts at a clock tick, and doubles. */
#define MAX_RETRY_NS (10 * SECOND)
#define MAX_DOUBLINGS 16
/* An open file keeps its mount busy, which does no harm to the root's. */
#define HOLD_ON_ROOT_NS (10 * SECOND)
#define HOLD_FOREIGN_NS YOUNG_PROCESS_NS
#define LARGE_FILE_BYTES (16 << 20)
#define SLOW_READ_NS (10 * MS)
#define SLOW_LOOK_UP_NS MS

/* How the kernel's records of mappings refer to a file. */
struct sighting {
	uint64_t device, inode;
	uint64_t mount_namespace; /* 0 where the two above are enough */
	uint64_t unused;
};

struct file {
	struct file_key key;
	struct image *image; /* NULL if it is not an ELF file */
	struct memo memo;
	size_t bytes;
	size_t room_bytes; /* the limit when it was read */
	bool remote, ours;
	bool slow_to_search; /* the last time */
	int64_t used_ns;
	int64_t overwritten_ns; /* when it was seen to have got other content; or 0 */
	GList link;             /* in files.by_use */

	/* While it is open, and so in files.open. */
	int fd;
	struct sighting sighting;
	struct stat st;
	bool checked; /* in this turn */
	GList open_link;
};

struct files {
	GHashTable *by_key, *open;
	GQueue by_use, open_by_use; /* the most recent first */
	size_t bytes, max_bytes;
	dev_t root_device;
	struct allowance allowance;
	uint64_t unreadable;
};

_Static_assert(sizeof(struct sighting) == sizeof(struct file_key), "one hash serves both");

static guint key_hash(const void *key)
{
	return (guint)XXH3_64bits(key, sizeof(struct file_key));
}

static gboolean key_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct file_key)) == 0;
}

struct files *files_new(void)
{
	struct files *f = g_new0(struct files, 1);
	struct stat root;

	f->max_bytes = SIZE_MAX;
	f->by_key = g_hash_table_new(key_hash, key_equal);
	f->open = g_hash_table_new(key_hash, key_equal);
	f->root_device = stat("/", &root) == 0 ? root.st_dev : 0;
	return f;
}

static void close_file(struct files *f, struct file *file)
{
	if (!file || file->fd < 0)
		return;
	close_fd(&file->fd);
	g_hash_table_remove(f->open, &file->sighting);
	g_queue_unlink(&f->open_by_use, &file->open_link);
}

static void recount(struct files *f, struct file *file)
{
	f->bytes -= file->bytes;
	file->bytes = FILE_OVERHEAD_BYTES + file->memo.bytes +
		      (file->image ? image_bytes(file->image) : 0);
	f->bytes += file->bytes;
}

static void drop_file(struct files *f, struct file *file)
{
	close_file(f, file);
	g_hash_table_remove(f->by_key, &file->key);
	g_queue_unlink(&f->by_use, &file->link);
	f->bytes -= file->bytes;
	memo_clear(&file->memo);
	image_free(file->image);
	g_free(file);
}

static void touch(struct files *f, struct file *file, int64_t now_ns)
{
	file->used_ns = now_ns;
	g_queue_unlink(&f->by_use, &file->link);
	g_queue_push_head_link(&f->by_use, &file->link);
	if (file->fd < 0)
		return;
	g_queue_unlink(&f->open_by_use, &file->open_link);
	g_queue_push_head_link(&f->open_by_use, &file->open_link);
}

/* Without a build ID, telling two files apart means reading both whole. */
static bool is_quick_to_compare(const struct file *file)
{
	return !file->image || file->image->has_build_id || file->key.size < LARGE_FILE_BYTES;
}

/* Closes a file that may have changed. Unlinking it changes only its times, and for good. */
static bool is_intact(struct files *f, struct file *file)
{
	struct stat st;

	if (file->fd < 0)
		return false;
	if (fstat(file->fd, &st) < 0)
		st = (struct stat){ 0 };

	bool untouched = timespec_ns(st.st_ctim) == timespec_ns(file->st.st_ctim);
	bool same = st.st_size == file->st.st_size &&
		    timespec_ns(st.st_mtim) == timespec_ns(file->st.st_mtim) &&
		    (untouched || (file->image && is_quick_to_compare(file) &&
				   image_is_in(file->image, file->fd)));

	if (same && (untouched || !st.st_nlink)) {
		file->st = st;
		return file->checked = true;
	}
	if (!same)
		file->overwritten_ns = timespec_ns(st.st_ctim) - (unix_ns() - monotonic_ns());
	close_file(f, file);
	return false;
}

/* While a file is open, nothing else can have its inode. */
static struct file *find_open(struct files *f, const struct seeker *who, const struct backing *b)
{
	struct file *file = g_hash_table_lookup(f->open, &(struct sighting){ b->device, b->inode });

	if (!file)
		file = g_hash_table_lookup(
			f->open, &(struct sighting){ b->device, b->inode, who->mount_namespace });
	if (!file || !is_intact(f, file))
		return NULL;

	struct timespec changed = { file->key.changed_ns / SECOND, file->key.changed_ns % SECOND };
	return reach_predates_sample(who, changed) && reach_predates_mapping(b, changed) ? file
											 : NULL;
}

static void hold(struct files *f, struct file *file, struct fetch *found)
{
	const struct backing *b = &found->backing;
	bool exact = found->st.st_dev == b->device && found->st.st_ino == b->inode;
	struct sighting sighting = { b->device, b->inode, exact ? 0 : found->who.mount_namespace };

	file->remote = found->remote;
	file->ours = found->ours;
	file->overwritten_ns = 0;
	if (found->remote)
		return;
	close_file(f, file);
	close_file(f, g_hash_table_lookup(f->open, &sighting));
	file->fd = take_fd(&found->fd);
	file->st = found->st;
	file->sighting = sighting;
	g_hash_table_insert(f->open, &file->sighting, file);
	g_queue_push_head_link(&f->open_by_use, &file->open_link);
}

static bool read_in_time(struct files *f, struct fetch **found)
{
	uint32_t uid = (*found)->who.uid;
	uint64_t inode = (*found)->st.st_ino;
	int64_t start_ns = monotonic_ns();

	if (allowance_refuses(&f->allowance, uid, inode, (*found)->st.st_size >= LARGE_FILE_BYTES,
			      start_ns))
		return false;

	bool done = fetch_image(found, f->max_bytes);
	allowance_charge(&f->allowance, uid, inode, monotonic_ns() - start_ns, SLOW_READ_NS,
			 start_ns);
	return done;
}

/*
 * The device is another in each container that shares a file, so the content decides where that is
 * at hand. Sets *key to where the file is, or belongs.
 */
static struct file *find_equal(struct files *f, const struct fetch *found, struct file_key *key)
{
	struct file *file;

	*key = (struct file_key){ found->st.st_ino, found->st.st_size,
				  timespec_ns(found->st.st_ctim),
				  found->remote ? found->st.st_dev << 32 : 0 };
	for (; (file = g_hash_table_lookup(f->by_key, key)); key->variant++) {
		if (found->remote || key_equal(key, &found->backing.file))
			break;
		if (file->image && is_quick_to_compare(file) ? image_is_in(file->image, found->fd)
							     : file->st.st_dev == found->st.st_dev)
			break;
	}
	return file;
}

static struct file *find_afresh(struct files *f, const struct seeker *who, const struct backing *b)
{
	g_autoptr(Fetch) found = fetch_find(who, b);

	if (!found)
		return NULL;

	struct file_key key;
	struct file *file = find_equal(f, found, &key);

	if (!file) {
		if (!read_in_time(f, &found))
			return NULL;
		file = g_new(struct file, 1);
		*file = (struct file){ key,
				       g_steal_pointer(&found->image),
				       .link.data = file,
				       .room_bytes = f->max_bytes,
				       .fd = -1,
				       .open_link.data = file };
		f->unreadable += file->image ? file->image->partial : !could_be_copy(b->path);
		g_hash_table_insert(f->by_key, &file->key, file);
		g_queue_push_head_link(&f->by_use, &file->link);
		recount(f, file);
	}
	hold(f, file, found);
	return file;
}

/* The file of b, open unless it is remote. */
static struct file *find(struct files *f, const struct seeker *who, struct backing *b)
{
	if (b->failed_pid != who->pids[1])
		b->failures = 0;
	if (b->failures &&
	    who->alive_ns - b->failed_ns <
		    MIN(coarse_tick_ns() << MIN(b->failures - 1, MAX_DOUBLINGS), MAX_RETRY_NS))
		return NULL;

	enum stage stage = laps_switch(STAGE_NAMES);
	struct file *file = find_open(f, who, b);

	if (!file)
		file = find_afresh(f, who, b);
	laps_switch(stage);
	if (file) {
		b->file = file->key;
		b->failures = 0;
	} else {
		b->failed_pid = who->pids[1];
		b->failed_ns = who->alive_ns;
		f->unreadable += b->failures++ == 0 && (!could_be_copy(b->path) || b->file.inode);
	}
	return file;
}

static struct file *file_of(struct files *f, const struct seeker *who, struct backing *b)
{
	struct file *file = b->file.inode ? g_hash_table_lookup(f->by_key, &b->file) : NULL;

	if (file && !file->checked)
		is_intact(f, file);
	if (!file || (file->overwritten_ns && who->alive_ns >= file->overwritten_ns))
		file = find(f, who, b);
	if (file)
		touch(f, file, who->alive_ns);
	return file && file->image ? file : NULL;
}

const struct image *files_image(struct files *f, const struct seeker *who, struct backing *b)
{
	struct file *file = file_of(f, who, b);

	return file ? file->image : NULL;
}

static const struct known_place *look_up(struct files *f, const struct seeker *who,
					 struct backing *b, struct file *file, uint64_t address)
{
	struct place place;
	bool was_open = file->fd >= 0;
	int64_t start_ns = monotonic_ns();

	if (file->slow_to_search && allowance_refuses(&f->allowance, who->uid, 0, true, start_ns)) {
		f->unreadable++;
		return NULL;
	}

	bool whole = image_place(file->image, file->fd, address, &place);

	file->slow_to_search = allowance_charge(
		&f->allowance, who->uid, 0, monotonic_ns() - start_ns, SLOW_LOOK_UP_NS, start_ns);
	if (was_open && !is_intact(f, file))
		whole = image_place(file->image, -1, address, &place);
	if (!whole && !file->remote && find(f, who, b) == file)
		whole = image_place(file->image, file->fd, address, &place) && is_intact(f, file);
	if (!whole && file->image->needs_file)
		return NULL;

	const struct known_place *known = memo_add(&file->memo, address, &place);
	recount(f, file);
	return known;
}

bool files_place(struct files *f, const struct seeker *who, struct backing *b, uint64_t offset,
		 struct file_place *out)
{
	static const struct step unknown = { STEP_UNKNOWN };
	struct file *file = NULL;
	const struct known_place *known = NULL;
	uint64_t address = 0;

	/* A file that was closed may turn out to have been replaced by an equal one. */
	for (struct file *next; !known && (next = file_of(f, who, b)) && next != file;) {
		file = next;
		address = image_address(file->image, offset);
		known = memo_find(&file->memo, address);
		if (!known) {
			enum stage stage = laps_switch(STAGE_NAMES);

			laps_count(STAGE_NAMES, 1);
			known = look_up(f, who, b, file, address);
			laps_switch(stage);
		}
	}
	if (!file)
		return false;
	*out = (struct file_place){ file->image, address, address, NULL, &unknown, file->ours };
	if (known) {
		out->start = known->start;
		out->name = known->name;
		out->step = known->step;
	}
	return true;
}

void files_trim(struct files *f)
{
	while (f->open_by_use.length > MAX_OPEN)
		close_file(f, f->open_by_use.tail->data);
	for (GList *link = f->by_use.head; link && f->bytes > f->max_bytes; link = link->next) {
		struct file *file = link->data;

		if (file->memo.bytes > MAX_MEMO_BYTES) {
			memo_clear(&file->memo);
			recount(f, file);
		}
	}
	while (f->bytes > f->max_bytes || f->by_use.length > MAX_FILES) {
		/* The newest stays whatever its size, or a huge one would be read for each sample.
		 */
		if (f->by_use.length == 1)
			break;
		drop_file(f, f->by_use.tail->data);
	}
}

void files_limit(struct files *f, size_t bytes)
{
	f->max_bytes = bytes;
	/* A file that was read while memory was tight may fit whole now. */
	for (GList *link = f->by_use.head, *next; link; link = next) {
		struct file *file = link->data;

		next = link->next;
		if (file->image && file->image->partial && file->room_bytes < bytes)
			drop_file(f, file);
	}
	files_trim(f);
}

size_t files_bytes(const struct files *f)
{
	return f->bytes;
}

void files_tidy(struct files *f, int64_t now_ns)
{
	for (GList *link = f->open_by_use.head, *next; link; link = next) {
		struct file *file = link->data;
		int64_t hold_ns = file->st.st_dev == f->root_device ? HOLD_ON_ROOT_NS
				  : file->ours                      ? 0
								    : HOLD_FOREIGN_NS;

		next = link->next;
		file->checked = false;
		if (now_ns - file->used_ns >= hold_ns)
			close_file(f, file);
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
	while (f->by_use.head)
		drop_file(f, f->by_use.head->data);
	g_hash_table_unref(f->by_key);
	g_hash_table_unref(f->open);
	g_free(f);
}
