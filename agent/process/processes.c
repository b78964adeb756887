#include "agent/process/processes.h"

#include <string.h>

#include "agent/process/procfs.h"
#include "base/array.h"
#include "base/clock.h"

/* A process is still sampled while it frees its memory, after its exit is reported. */
#define EXIT_GRACE_NS SECOND

struct processes {
	GHashTable *by_pid;
	int64_t doubt_ns; /* what was known by then may have changed unseen */
};

static void process_free(void *process)
{
	g_array_unref(((struct process *)process)->mappings);
	environment_unref(((struct process *)process)->environment);
	g_free(process);
}

struct processes *processes_new(void)
{
	struct processes *table = g_new0(struct processes, 1);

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
	p->mappings = mappings_new();
	p->environment = environment_new(pid);
	g_hash_table_replace(table->by_pid, &p->pid, p);
	return p;
}

static void set_environment(struct process *p, struct environment *taken)
{
	environment_unref(p->environment);
	p->environment = taken;
}

static bool is_in_doubt(const struct processes *table, const struct process *p)
{
	return p->known_ns <= table->doubt_ns;
}

/* The caller checks first that /proc still shows the program that it means. */
static struct process *read_afresh(struct processes *table, uint32_t pid, struct program program)
{
	struct process *p = processes_find(table, pid);
	g_autoptr(GArray) known = p->mappings;

	p->mappings = mappings_new();
	procfs_scan_one(pid, processes_apply, table);
	mappings_keep_known(p->mappings, known);
	p->start_stack = program.start_stack;
	return p;
}

static void fork_process(struct processes *table, const struct change *c)
{
	struct process *child = add_process(table, c->pid);
	struct process *parent = c->parent == c->pid ? NULL : processes_find(table, c->parent);
	struct program now;

	child->parent = c->parent;
	child->forked = true;
	child->began_ns = c->time_ns;
	/* A server that only forks is seldom sampled itself. Its children's samples check this. */
	if (parent && is_in_doubt(table, parent) && procfs_program(parent->pid, &now))
		parent = read_afresh(table, parent->pid, now);
	if (!parent)
		return;
	set_environment(child, environment_ref(parent->environment));
	child->known_ns = MIN(parent->known_ns, c->time_ns);
	child->start_stack = parent->start_stack;
	memcpy(child->command, parent->command, sizeof(child->command));
	mappings_copy(child->mappings, parent->mappings);
}

static void start_program(struct process *p, const struct change *c)
{
	g_strlcpy(p->command, c->name, sizeof(p->command));
	g_array_set_size(p->mappings, 0);
	if (c->kind == CHANGE_EXEC)
		p->began_ns = c->time_ns;
	else
		p->parent = c->parent;
	p->known_ns = c->time_ns;
	p->exit_ns = 0;
	p->start_stack = 0;
	p->forked = false;
	if (c->kind == CHANGE_EXEC)
		set_environment(p, environment_new(p->pid));
}

void processes_apply(void *processes, const struct change *c)
{
	struct process *p = processes_find(processes, c->pid);

	if (c->kind == CHANGE_FORK) {
		fork_process(processes, c);
	} else if (c->kind == CHANGE_EXEC || c->kind == CHANGE_FOUND) {
		start_program(p ? p : add_process(processes, c->pid), c);
	} else if (c->kind == CHANGE_RENAME && p) {
		/* As /proc would say, so that a name does not depend on when the agent started. */
		g_strlcpy(p->command, c->name, sizeof(p->command));
	} else if (c->kind == CHANGE_MAP && c->start < c->end && !(p && c->time_ns < p->known_ns)) {
		mappings_add((p ? p : add_process(processes, c->pid))->mappings, c);
	} else if (c->kind == CHANGE_EXIT && p) {
		p->exit_ns = c->time_ns;
	}
}

static bool is_another(const struct process *p, const struct sample_record *r)
{
	return (p->started_ns && p->started_ns != r->started_ns) ||
	       (p->start_stack && p->start_stack != r->start_stack);
}

static struct process *settle_doubt(struct processes *table, struct process *p,
				    const struct sample_record *r)
{
	bool confirmed = p && p->start_stack && !is_another(p, r);
	struct program now;

	if (!confirmed)
		p = add_process(table, r->pid);
	if (procfs_program(r->visible_tid, &now) && now.start_stack == r->start_stack &&
	    procfs_started_at(r->pid, r->started_ns)) {
		p = read_afresh(table, r->pid, now);
	} else {
		mappings_drop_libraries(p->mappings);
		p->exit_ns = (int64_t)r->window.closed_ns;
	}
	p->known_ns = MAX(p->known_ns, table->doubt_ns + 1);
	return p;
}

struct process *processes_sampled(struct processes *table, const struct sample_record *r)
{
	struct process *p = processes_find(table, r->pid);

	/* Between programs, or past the last, nothing can be checked, and no user code is named. */
	if (!r->pid || !r->start_stack || (r->flags & (SAMPLE_IN_EXEC | SAMPLE_KERNEL_THREAD)))
		return p;
	if (!p || is_another(p, r) || is_in_doubt(table, p))
		p = settle_doubt(table, p, r);
	p->started_ns = r->started_ns;
	p->start_stack = r->start_stack;
	if (r->mount_namespace)
		p->mount_namespace = r->mount_namespace;
	return p;
}

struct sweep {
	const struct processes *table;
	int64_t before_ns;
};

static gboolean has_ended(void *pid, void *process, void *ctx)
{
	const struct sweep *s = ctx;
	struct process *p = process;

	/* Its exit may be among what was lost. */
	if (!p->exit_ns && is_in_doubt(s->table, p) && p->looked_ns < s->table->doubt_ns) {
		p->looked_ns = s->table->doubt_ns;
		if (!procfs_exists(p->pid))
			p->exit_ns = s->before_ns + EXIT_GRACE_NS;
	}
	/* Its other threads may outlive the first. */
	return p->exit_ns && p->exit_ns < s->before_ns && !procfs_exists(p->pid);
}

void processes_sweep(struct processes *table, int64_t now_ns)
{
	g_hash_table_foreach_remove(table->by_pid, has_ended,
				    &(struct sweep){ table, now_ns - EXIT_GRACE_NS });
}

void processes_scan(struct processes *table)
{
	procfs_scan(processes_apply, table);
}

void processes_doubt(struct processes *table, int64_t until_ns)
{
	table->doubt_ns = until_ns;
}

unsigned int processes_forget(struct processes *table, int64_t now_ns)
{
	unsigned int n = g_hash_table_size(table->by_pid);

	g_hash_table_remove_all(table->by_pid);
	processes_doubt(table, now_ns);
	return n;
}

void processes_free(struct processes *table)
{
	if (!table)
		return;
	g_hash_table_unref(table->by_pid);
	g_free(table);
}
