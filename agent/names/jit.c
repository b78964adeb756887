#include "agent/names/jit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "agent/names/errand.h"
#include "agent/names/memo.h"
#include "agent/process/procfs.h"
#include "base/clock.h"
#include "base/fd.h"
#include "symbols/perf_map.h"

#define MAX_RUNTIMES 256
#define MAX_MEMO_BYTES (1 << 20)
#define MAX_WAITING 16384
#define WAITING_BYTES 80
#define RETRY_NS (10 * SECOND)
/* CPython's trampolines make one call, with the stack aligned, and may keep no frame pointer. */
#define PYTHON_PREFIX "py::"
#define PYTHON_FRAME_BYTES 8

/* A frame that went out without a name. */
struct waiting {
	uint64_t address, start;
	char module_id[sizeof("jit:") + 16];
	char *module; /* a GRefString */
};

struct runtime {
	struct seeker who;
	uint32_t own_pid;
	int64_t began_unix_ns, tried_ns;
	uint64_t secret; /* keeps its addresses out of the identities */
	int folder;
	int fd; /* of the map, for this turn */
	bool looked, refused;
	uint64_t inode;
	struct perf_map *map;
	struct memo memo;
	GHashTable *waiting; /* by address */
	bool news;           /* for those */
	size_t bytes;
	GList link; /* in jit.by_use */
};

struct jit {
	size_t max_bytes;
	GHashTable *by_pid;
	GQueue by_use; /* the most recent first */
	size_t bytes;
	uint64_t unreadable;
};

/* What an errand knows of a runtime, and what it finds. */
struct search {
	struct seeker who;
	uint32_t own_pid;
	int64_t began_unix_ns;
	int folder, fd;
	struct stat st;
	bool refused;
};

struct jit *jit_new(void)
{
	struct jit *j = g_new0(struct jit, 1);

	j->by_pid = g_hash_table_new(g_int_hash, g_int_equal);
	return j;
}

static void waiting_free(void *waiting)
{
	g_ref_string_release(((struct waiting *)waiting)->module);
	g_free(waiting);
}

static void drop_runtime(struct jit *j, struct runtime *r)
{
	if (g_hash_table_lookup(j->by_pid, &r->who.pids[1]) == r)
		g_hash_table_remove(j->by_pid, &r->who.pids[1]);
	g_queue_unlink(&j->by_use, &r->link);
	j->bytes -= r->bytes;
	close_fd(&r->folder);
	close_fd(&r->fd);
	perf_map_free(r->map);
	memo_clear(&r->memo);
	g_hash_table_unref(r->waiting);
	g_free(r);
}

static bool is_of(const struct runtime *r, const struct process *p)
{
	return p && p->started_ns == r->who.started_ns && p->start_stack == r->who.start_stack;
}

static struct runtime *runtime_of(struct jit *j, const struct seeker *who, const struct process *p,
				  uint32_t own_pid)
{
	struct runtime *r = g_hash_table_lookup(j->by_pid, &p->pid);

	if (r && is_of(r, p)) {
		g_queue_unlink(&j->by_use, &r->link);
	} else {
		r = g_new(struct runtime, 1);
		*r = (struct runtime){
			*who,
			own_pid,
			unix_ns() + (p->began_ns
					     ? p->began_ns - monotonic_ns()
					     : (int64_t)who->started_ns - clock_ns(CLOCK_BOOTTIME)),
			.secret = (uint64_t)g_random_int() << 32 | g_random_int(),
			.folder = -1,
			.fd = -1,
			.map = perf_map_new(),
			.waiting = g_hash_table_new_full(g_int64_hash, g_int64_equal, waiting_free,
							 NULL),
			.link.data = r,
		};
		g_hash_table_replace(j->by_pid, &r->who.pids[1], r);
	}
	r->who = *who;
	g_queue_push_head_link(&j->by_use, &r->link);
	return r;
}

static void search_free(void *search)
{
	struct search *s = search;

	close_fd(&s->folder);
	close_fd(&s->fd);
	g_free(s);
}

/* Anyone can make a file of this name, or link one of root's to it. */
static bool is_its_own(const struct seeker *who, const struct stat *st)
{
	return S_ISREG(st->st_mode) && st->st_nlink == 1 &&
	       (st->st_uid == who->uid || (st->st_uid == 0 && (st->st_mode & S_IROTH)));
}

static void find_map(void *search)
{
	struct search *s = search;
	g_autofree char *name = g_strdup_printf("perf-%u.map", s->own_pid);

	if (s->folder < 0) {
		s->folder = reach_folder(&s->who, "/tmp");
		s->refused = s->folder >= 0 && reach_is_remote(s->folder);
	}
	if (s->refused)
		close_fd(&s->folder);

	AUTO_CLOSE int path_fd = s->folder < 0 ? -1 : reach_entry(s->folder, name);
	/* An older one is of another process that had this PID. */
	if (path_fd < 0 || fstat(path_fd, &s->st) < 0 ||
	    (S_ISREG(s->st.st_mode) &&
	     timespec_ns(s->st.st_mtim) + coarse_tick_ns() < s->began_unix_ns))
		return;
	if (is_its_own(&s->who, &s->st) && !reach_is_remote(path_fd))
		s->fd = reach_open(path_fd);
	s->refused = s->fd < 0;
}

/* The folder stays open, since some runtimes write their map only as they exit. */
static void open_map(struct jit *j, struct runtime *r, struct stat *st)
{
	if (r->folder < 0 && r->tried_ns && r->who.alive_ns - r->tried_ns < RETRY_NS)
		return;
	r->tried_ns = r->who.alive_ns;

	struct search *s = g_new(struct search, 1);
	struct errand_key key = { r->who.uid, r->who.mount_namespace, r->who.pids[1] };
	bool refused = true;

	*s = (struct search){ r->who, r->own_pid, r->began_unix_ns, take_fd(&r->folder), -1 };
	if (errand_run(find_map, s, search_free, key)) {
		r->folder = take_fd(&s->folder);
		r->fd = take_fd(&s->fd);
		*st = s->st;
		refused = s->refused;
		search_free(s);
	}
	j->unreadable += refused && !r->refused;
	r->refused |= refused;
}

/* Whether it may have been written by a later process with this PID. exit_ns is 0 if unknown. */
static bool may_be_a_successors(const struct runtime *r, const struct stat *st, int64_t exit_ns)
{
	uint32_t pid = r->who.pids[1];

	return timespec_ns(st->st_mtim) >
		       MAX(exit_ns, r->who.alive_ns) + (unix_ns() - monotonic_ns()) &&
	       (r->own_pid != pid || procfs_exists(pid)) &&
	       !procfs_started_at(pid, r->who.started_ns);
}

static void look_at_map(struct jit *j, struct runtime *r, int64_t exit_ns)
{
	struct stat st = { 0 };

	r->looked = true;
	open_map(j, r, &st);
	if (r->fd >= 0 && may_be_a_successors(r, &st, exit_ns))
		close_fd(&r->fd);
	if (r->fd < 0)
		return;
	if (st.st_ino != r->inode) {
		perf_map_free(r->map);
		r->map = perf_map_new();
		r->inode = st.st_ino;
	}
	if (perf_map_update(r->map, &(struct reader){ r->fd }, (uint64_t)st.st_size)) {
		memo_clear(&r->memo);
		r->news = true;
	}
	j->unreadable += perf_map_take_partial(r->map);
}

static const struct known_place *look_up(struct runtime *r, uint64_t address)
{
	const struct known_place *known = memo_find(&r->memo, address);
	struct place place;

	if (known || r->fd < 0 ||
	    !perf_map_find(r->map, &(struct reader){ r->fd }, address, &place.function))
		return known;
	place.in_function = true;
	place.step = (struct step){ STEP_UNKNOWN };
	if (host_machine == &machine_x86_64 && g_str_has_prefix(place.function.name, PYTHON_PREFIX))
		place.step = (struct step){ STEP_SIZED, .offset = PYTHON_FRAME_BYTES };
	return memo_add(&r->memo, address, &place);
}

static const struct waiting *wait_for_name(struct runtime *r, const struct mapping *m,
					   uint64_t address, const char *module)
{
	struct waiting *w = g_hash_table_lookup(r->waiting, &address);

	if (w)
		return w;
	w = g_new(struct waiting, 1);
	*w = (struct waiting){ address, address - m->own->start, "",
			       g_ref_string_new_intern(module) };
	g_snprintf(w->module_id, sizeof(w->module_id), "jit:%016" PRIx64,
		   XXH3_64bits_withSeed(&m->own->start, sizeof(m->own->start), r->secret));
	g_hash_table_add(r->waiting, w);
	return w;
}

static void recount(struct jit *j, struct runtime *r)
{
	j->bytes -= r->bytes;
	r->bytes = perf_map_bytes(r->map) + r->memo.bytes +
		   (size_t)g_hash_table_size(r->waiting) * WAITING_BYTES;
	j->bytes += r->bytes;
}

void jit_name(struct jit *j, const struct seeker *who, const struct process *p, uint32_t own_pid,
	      const struct mapping *m, uint64_t address, struct frame *out, struct spot *spot)
{
	struct runtime *r = runtime_of(j, who, p, own_pid);

	if (!r->looked)
		look_at_map(j, r, p->exit_ns);

	const struct known_place *known = look_up(r, address);
	if (known) {
		/* Code is compiled anew, and elsewhere in each process; the name is what lasts. */
		*out = (struct frame){ "", out->module, frame_start_of_name(known->name),
				       known->name };
		*spot = (struct spot){ known->step, known->start };
	} else {
		const struct waiting *w = wait_for_name(r, m, address, out->module);

		*out = (struct frame){ w->module_id, out->module, w->start };
	}
	recount(j, r);
}

void jit_trim(struct jit *j)
{
	struct runtime *last = g_queue_peek_head(&j->by_use);

	if (!last)
		return;
	if (last->memo.bytes > MAX_MEMO_BYTES)
		memo_clear(&last->memo);
	if (g_hash_table_size(last->waiting) > MAX_WAITING)
		g_hash_table_remove_all(last->waiting);
	recount(j, last);
	while (j->by_use.length > MAX_RUNTIMES || (j->bytes > j->max_bytes && j->by_use.length > 1))
		drop_runtime(j, j->by_use.tail->data);
}

void jit_limit(struct jit *j, size_t bytes)
{
	j->max_bytes = bytes;
	jit_trim(j);
}

size_t jit_bytes(const struct jit *j)
{
	return j->bytes;
}

static void name_the_waiting(struct runtime *r, late_name_fn *fn, void *ctx)
{
	struct reader reader = { r->fd };
	struct function function;
	GHashTableIter all;
	struct waiting *w;

	g_hash_table_iter_init(&all, r->waiting);
	while (g_hash_table_iter_next(&all, (void **)&w, NULL)) {
		if (!perf_map_find(r->map, &reader, w->address, &function))
			continue;
		fn(ctx, &(struct frame){ w->module_id, w->module, w->start, function.name });
		g_hash_table_iter_remove(&all);
	}
}

void jit_tidy(struct jit *j, struct processes *table, late_name_fn *fn, void *ctx)
{
	for (GList *link = j->by_use.head, *next; link; link = next) {
		struct runtime *r = link->data;
		const struct process *p = processes_find(table, r->who.pids[1]);
		/* Once another program has the PID, so does the map. */
		bool current = is_of(r, p);

		next = link->next;
		if (current && r->fd < 0 && (!r->looked || p->exit_ns) &&
		    g_hash_table_size(r->waiting))
			look_at_map(j, r, p->exit_ns);
		if (r->news)
			name_the_waiting(r, fn, ctx);
		close_fd(&r->fd);
		r->looked = r->news = false;
		recount(j, r);
		if (!current)
			drop_runtime(j, r);
	}
}

uint64_t jit_take_unreadable(struct jit *j)
{
	uint64_t n = j->unreadable;

	j->unreadable = 0;
	return n;
}

void jit_free(struct jit *j)
{
	if (!j)
		return;
	while (j->by_use.head)
		drop_runtime(j, j->by_use.head->data);
	g_hash_table_unref(j->by_pid);
	g_free(j);
}
