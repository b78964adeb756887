#include "agent/process/processes.h"

#include <string.h>

#include "agent/process/procfs.h"
#include "base/array.h"
#include "base/clock.h"

/* A process is still sampled while it frees its memory, after its exit is reported. */
#define EXIT_GRACE_NS SECOND
/* The kernel's default limit for all mappings. Parts of old ones can pile up; munmap is silent. */
#define MAX_MAPPINGS 65530

struct processes {
	GHashTable *by_pid;
};

static void mapping_clear(void *mapping)
{
	g_ref_string_release(((struct mapping *)mapping)->path);
}

static void insert_copy(GArray *mappings, guint index, struct mapping m)
{
	g_ref_string_acquire(m.path);
	g_array_insert_val(mappings, index, m);
}

static void process_free(void *process)
{
	g_array_unref(((struct process *)process)->mappings);
	g_free(process);
}

struct processes *processes_new(void)
{
	struct processes *table = g_new(struct processes, 1);

	table->by_pid = g_hash_table_new_full(g_int_hash, g_int_equal, NULL, process_free);
	return table;
}

struct process *processes_find(struct processes *table, uint32_t pid)
{
	return g_hash_table_lookup(table->by_pid, &pid);
}

/* Replaces whatever had this PID before. */
static struct process *add_process(struct processes *table, uint32_t pid)
{
	struct process *p = g_new0(struct process, 1);

	p->pid = pid;
	p->mappings = ARRAY_OF(struct mapping);
	g_array_set_clear_func(p->mappings, mapping_clear);
	g_hash_table_replace(table->by_pid, &p->pid, p);
	return p;
}

/* The index of the first mapping that ends after address. */
static guint first_after(const GArray *mappings, uint64_t address)
{
	guint low = 0, high = mappings->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (ARRAY_AT(mappings, struct mapping, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct mapping *process_mapping_at(const struct process *p, uint64_t address)
{
	guint i = first_after(p->mappings, address);
	struct mapping *m = i < p->mappings->len ? ARRAY_AT(p->mappings, struct mapping, i) : NULL;

	return m && m->start <= address ? m : NULL;
}

/* Makes address a boundary, and returns the index of the first mapping from there on. */
static guint split_at(GArray *mappings, uint64_t address)
{
	guint i = first_after(mappings, address);
	struct mapping *m = i < mappings->len ? ARRAY_AT(mappings, struct mapping, i) : NULL;

	if (!m || m->start >= address)
		return i;

	struct mapping upper = *m;
	upper.offset += address - m->start;
	upper.start = m->end = address;
	insert_copy(mappings, i + 1, upper);
	return i + 1;
}

static void add_mapping(struct process *p, const struct change *c)
{
	guint first = split_at(p->mappings, c->start);
	guint after = split_at(p->mappings, c->end);

	/* An exec maps the program, its loader and the vDSO; a fourth mapping is the program's
	 * doing. */
	p->in_exec &= strcmp(c->name, "[vdso]") != 0 && p->mappings->len < 3;
	if (after > first)
		g_array_remove_range(p->mappings, first, after - first);
	if (p->mappings->len >= MAX_MAPPINGS)
		return;

	struct mapping m = { .start = c->start,
			     .end = c->end,
			     .offset = c->offset,
			     .inode = c->inode,
			     .time_ns = c->time_ns,
			     .path = g_ref_string_new_intern(c->name) };
	g_array_insert_val(p->mappings, first, m);
}

static void read_cgroup(struct process *p)
{
	g_autofree char *text = p->exit_ns ? NULL : procfs_read(p->pid, "cgroup");

	if (text)
		p->cgroup = cgroup_parse(text);
	p->cgroup_read = true;
}

static void fork_process(struct processes *table, const struct change *c)
{
	struct process *child = add_process(table, c->pid);
	struct process *parent = c->parent == c->pid ? NULL : processes_find(table, c->parent);

	if (!parent)
		return;
	if (!parent->cgroup_read)
		read_cgroup(parent);
	child->cgroup = parent->cgroup;
	memcpy(child->command, parent->command, sizeof(child->command));
	ARRAY_EACH(const struct mapping, m, parent->mappings)
		insert_copy(child->mappings, child->mappings->len, *m);
}

void processes_apply(void *processes, const struct change *c)
{
	struct process *p = processes_find(processes, c->pid);

	if (c->kind == CHANGE_FORK) {
		fork_process(processes, c);
	} else if (c->kind == CHANGE_EXEC) {
		p = p ? p : add_process(processes, c->pid);
		g_strlcpy(p->command, c->name, sizeof(p->command));
		g_array_set_size(p->mappings, 0);
		p->cgroup_read = false;
		p->in_exec = true;
		p->exit_ns = 0;
	} else if (c->kind == CHANGE_RENAME && p) {
		/* As /proc would say, so that a name does not depend on when the agent started. */
		g_strlcpy(p->command, c->name, sizeof(p->command));
	} else if (c->kind == CHANGE_MAP && c->start < c->end) {
		add_mapping(p ? p : add_process(processes, c->pid), c);
	} else if (c->kind == CHANGE_EXIT && p) {
		p->exit_ns = c->time_ns;
	}
}

static gboolean has_ended(void *pid, void *process, void *now_ns)
{
	const struct process *p = process;

	/* Its other threads may outlive the first. */
	return p->exit_ns && *(int64_t *)now_ns - p->exit_ns > EXIT_GRACE_NS &&
	       !procfs_exists(p->pid);
}

void processes_sweep(struct processes *table, int64_t now_ns)
{
	g_hash_table_foreach_remove(table->by_pid, has_ended, &now_ns);
}

void processes_rescan(struct processes *table)
{
	g_hash_table_remove_all(table->by_pid);
	procfs_scan(processes_apply, table);
}

void processes_free(struct processes *table)
{
	if (!table)
		return;
	g_hash_table_unref(table->by_pid);
	g_free(table);
}

void process_note_cgroup(struct process *p, uint64_t cgroup_id)
{
	if (!p->cgroup_read || p->cgroup_id != cgroup_id)
		read_cgroup(p);
	p->cgroup_id = cgroup_id;
}

const char *process_service(const struct process *p)
{
	if (*p->cgroup.container)
		return p->cgroup.container;
	return *p->cgroup.unit ? p->cgroup.unit : p->command;
}
