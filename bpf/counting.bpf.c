/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Reads each CPU's counters as a task leaves it, and adds what they have counted since the last
 * switch to that task's account. The counters never stop or move, so any number of owners can load
 * these programs on the same ones.
 */
#include "bpf/counting.h"
#include "bpf/membership.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define ARMING_TRIES 4

const volatile __u32 payee = PAYEE_PROCESS;
const volatile __u32 n_counters = 1;
const volatile __u32 root = 0; /* the process or thread */
const volatile bool inherits = false;
const volatile __u32 hierarchy = 0; /* of the cgroups; 0 is v2 */
const volatile bool by_process = false;
/* Some kernels refuse bpf_perf_event_read_value(). The owner then reads how long counters ran. */
const volatile bool plain_reads = false;

volatile __u64 since_ns; /* the first flush; a task that is younger only has the root's number */
volatile __u32 awaits_exec;
struct counting_usage usage;
static struct account blank;

struct cpu_slice {
	__u64 generation;
	__u64 start_ns; /* 0 until the CPU's first reading */
	__u64 switches;
	__u32 follows; /* whether the running task is of the root's family */
	__u32 failed;  /* readings of counters */
	struct account_key key;
	struct bpf_perf_event_value start[COUNTING_MAX_COUNTERS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_slice);
} slices SEC(".maps");

/* Each CPU's in turn. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(struct account_key));
	__uint(value_size, sizeof(struct account));
} accounts SEC(".maps");

/*
 * The IDs of the cgroups, or the addresses of the root's descendants. A PID is free for reuse
 * before its task's last slice has ended, but the address is not.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u8);
} wanted SEC(".maps");

static __always_inline struct task_struct *running_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

static __always_inline bool is_wanted(__u64 id)
{
	return bpf_map_lookup_elem(&wanted, &id) != NULL;
}

static __always_inline bool is_root(struct task_struct *task)
{
	if ((payee == PAYEE_PROCESS ? visible_pid(task) : visible_tid(task)) != root)
		return false;
	if (payee == PAYEE_PROCESS && inherits)
		task = BPF_CORE_READ(task, group_leader);
	return BPF_CORE_READ(task, start_time) <= since_ns;
}

static __always_inline bool is_of_family(struct task_struct *task)
{
	return is_root(task) || (inherits && is_wanted((__u64)task));
}

static __always_inline bool is_dead(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return BPF_CORE_READ(task, __state) & TASK_DEAD;
	return BPF_CORE_READ((struct task_struct___old *)task, state) & TASK_DEAD;
}

static __always_inline struct cgroup *cgroup_in_v1(struct css_set *set)
{
	struct list_head *head = __builtin_preserve_access_index(&set->cgrp_links);
	struct list_head *at = BPF_CORE_READ(head, next);

	for (int i = 0; i < MAX_HIERARCHIES && at != head; i++) {
		struct cgrp_cset_link *link =
			(void *)at - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

		if (BPF_CORE_READ(cgroup, root, hierarchy_id) == hierarchy)
			return cgroup;
		at = BPF_CORE_READ(at, next);
	}
	return NULL;
}

/* The next two give the CPU's key, and return 1 for an account, 0 for none, or -1 if unsure. */
__noinline int key_by_cgroup(__u64 innermost)
{
	struct cgroup *cgroup = (struct cgroup *)innermost;
	struct cpu_slice *cpu = lookup(&slices, 0);

	for (int i = 0; cpu && cgroup && i <= CGROUP_MAX_DEPTH; i++) {
		cpu->key.id = BPF_CORE_READ(cgroup, kn, id);
		if (is_wanted(cpu->key.id))
			return 1;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return cgroup || !innermost ? -1 : 0;
}

static __always_inline __u64 membership_of(struct css_set *set)
{
	__u64 situation = mix(mix(mix(cgroup_renames, (__u64)set), bpf_get_current_cgroup_id()),
			      cgroup_moves);
	volatile struct shortcut *last = &shortcuts[situation >> (64 - SHORTCUT_BITS)];
	__u64 membership = last->membership;

	if (last->check == (situation ^ membership) && recall(membership))
		return membership;

	struct survey *v = lookup(&surveys, 0);

	membership = v ? identify(set, v) : 0;
	if (!membership || current_set() != set ||
	    (!recall(membership) && !introduce(membership, (__u64)set)))
		return 0;
	last->membership = membership;
	last->check = situation ^ membership;
	return membership;
}

__noinline int key_by_service(void)
{
	struct task_struct *task = running_task(), *leader = BPF_CORE_READ(task, group_leader);
	struct cpu_slice *cpu = lookup(&slices, 0);

	if (!cpu)
		return -1;

	struct account_key *key = &cpu->key;

	*key = (struct account_key){ .id = membership_of(current_set()) };
	if (!key->id)
		return -1;
	if (has_cgroup_rules && recall(key->id) == ADMISSION_REFUSED)
		return 0;
	if (BPF_CORE_READ(task, flags) & PF_KTHREAD) {
		key->flags = SAMPLE_KERNEL_THREAD;
		return 1;
	}
	bpf_core_read_str(key->command, sizeof(key->command), &leader->comm);
	if (by_process) {
		key->pid = visible_tid(leader);
		key->started_ns = BPF_CORE_READ(leader, start_boottime);
		key->start_stack = BPF_CORE_READ(task, mm, start_stack);
	}
	return 1;
}

static __always_inline int find_key(const struct cpu_slice *cpu)
{
	if (payee <= PAYEE_THREAD)
		return cpu->follows && !awaits_exec;
	if ((__u32)bpf_get_current_pid_tgid() == 0)
		return 0;
	if (payee == PAYEE_SERVICES)
		return key_by_service();

	struct css_set *set = current_set();

	return key_by_cgroup((__u64)(hierarchy ? cgroup_in_v1(set) : BPF_CORE_READ(set, dfl_cgrp)));
}

static __always_inline struct account *open_account(struct cpu_slice *cpu)
{
	cpu->key.generation = cpu->generation;

	struct account *a = bpf_map_lookup_elem(&accounts, &cpu->key);

	if (a)
		return a;
	bpf_map_update_elem(&accounts, &cpu->key, &blank, BPF_NOEXIST);
	return bpf_map_lookup_elem(&accounts, &cpu->key);
}

/* All zeros if it fails. */
static __always_inline struct bpf_perf_event_value read_counter(__u32 key, __u64 now_ns)
{
	struct bpf_perf_event_value v = { 0 };

	if (!plain_reads) {
		bpf_perf_event_read_value(&counters, key, &v, sizeof(v));
		return v;
	}

	__u64 value = bpf_perf_event_read(&counters, key);

	return (__s64)value < 0 ? v : (struct bpf_perf_event_value){ value, now_ns, now_ns };
}

/* Gives what a counter has done since the slice began, and makes now its start. */
static __always_inline struct account_count take_count(struct cpu_slice *cpu, __u32 i,
						       __u64 slice_ns)
{
	struct bpf_perf_event_value start = cpu->start[i];
	struct bpf_perf_event_value now =
		read_counter(bpf_get_smp_processor_id() * n_counters + i, cpu->start_ns);

	cpu->start[i] = now;
	/* It is missing, or its CPU has been offline. */
	cpu->failed += now.enabled <= start.enabled;
	if (!start.enabled || now.running <= start.running)
		return (struct account_count){ 0, slice_ns };

	__s64 stopped_ns = (__s64)(now.enabled - start.enabled - (now.running - start.running));

	return (struct account_count){ now.counter - start.counter, stopped_ns < 0 ? 0
								    : (__u64)stopped_ns < slice_ns
									    ? stopped_ns
									    : slice_ns };
}

/* Ends the running task's slice, and begins another. */
__noinline int end_slice(__u64 switches)
{
	struct cpu_slice *cpu = lookup(&slices, 0);

	if (!cpu)
		return 0;

	__u64 now_ns = bpf_ktime_get_ns(), slice_ns = now_ns - cpu->start_ns;
	int found = cpu->start_ns ? find_key(cpu) : 0;
	struct account *a = found > 0 ? open_account(cpu) : NULL;

	cpu->start_ns = now_ns;
	if (found && !a)
		__sync_fetch_and_add(&usage.unbooked_ns, slice_ns);
	for (__u32 i = 0; i < COUNTING_MAX_COUNTERS && i < n_counters; i++) {
		struct account_count count = take_count(cpu, i, slice_ns);

		if (a && count.value)
			__sync_fetch_and_add(&a->counts[i].value, count.value);
		if (a && count.stopped_ns)
			__sync_fetch_and_add(&a->counts[i].stopped_ns, count.stopped_ns);
	}
	if (a) {
		__sync_fetch_and_add(&a->time_ns, slice_ns);
		__sync_fetch_and_add(&a->switches, switches);
	}
	return 0;
}

/* The counters are read only where one of the two tasks is of the family. */
static __always_inline void switch_family(struct cpu_slice *cpu, struct task_struct *next)
{
	__u64 task = (__u64)running_task();
	bool ends = cpu->follows && is_dead(running_task()), follows = is_of_family(next);

	if (cpu->follows || follows)
		end_slice(!ends);
	if (ends && inherits)
		bpf_map_delete_elem(&wanted, &task);
	cpu->follows = follows;
}

SEC("raw_tp/sched_switch")
int count_switch(struct bpf_raw_tracepoint_args *ctx)
{
	struct cpu_slice *cpu = lookup(&slices, 0);

	if (!cpu)
		return 0;

	__u64 timed_ns = ++cpu->switches % COUNTING_TIMED_EVERY ? 0 : bpf_ktime_get_ns();

	if (payee <= PAYEE_THREAD)
		switch_family(cpu, (struct task_struct *)ctx->args[2]);
	else
		end_slice(!is_dead(running_task()));
	if (timed_ns) {
		__sync_fetch_and_add(&usage.switches, COUNTING_TIMED_EVERY);
		__sync_fetch_and_add(&usage.spent_ns,
				     COUNTING_TIMED_EVERY * (bpf_ktime_get_ns() - timed_ns));
	}
	return 0;
}

/* The owner has this interrupt each CPU. Returns how many counters failed. */
SEC("raw_tp")
int count_flush(struct bpf_raw_tracepoint_args *ctx)
{
	struct cpu_slice *cpu = lookup(&slices, 0);

	if (!cpu)
		return 0;
	if (!since_ns)
		since_ns = bpf_ktime_get_ns();
	cpu->failed = 0;
	end_slice(0);
	cpu->generation = ctx->args[0];
	if (payee <= PAYEE_THREAD && !cpu->follows)
		cpu->follows = is_of_family(running_task());
	return (int)cpu->failed;
}

/* The new task has not run yet. */
SEC("raw_tp/task_newtask")
int count_birth(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *child = (struct task_struct *)ctx->args[0];
	__u64 address = (__u64)child;
	__u8 yes = 1;

	if (is_of_family(running_task()) && !is_root(child) &&
	    bpf_map_update_elem(&wanted, &address, &yes, BPF_ANY))
		__sync_fetch_and_add(&usage.untracked_tasks, 1);
	return 0;
}

/* A command takes its name at the point of exec where perf starts to count. */
SEC("raw_tp/task_rename")
int count_exec(struct bpf_raw_tracepoint_args *ctx)
{
	struct cpu_slice *cpu = lookup(&slices, 0);

	if (!cpu || !awaits_exec || !is_root(running_task()))
		return 0;
	/* Some kernels can switch tasks in the middle of this program. */
	for (int try = 0; try < ARMING_TRIES; try++) {
		__u64 switches = cpu->switches;

		end_slice(0);
		if (*(volatile __u64 *)&cpu->switches == switches)
			break;
	}
	awaits_exec = false;
	return 0;
}
