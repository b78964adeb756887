/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Which cgroups the running thread is in, and whether the settings leave it out. The paths are read
 * here, once for each membership, because /proc knows nothing of a process that has moved on or
 * gone, and shows only a part of each path to an agent in a cgroup namespace.
 */
#pragma once

#include "bpf/ring.bpf.h"

#define MAX_HIERARCHIES 24
#define NAME_BYTES 256
#define SHORTCUT_BITS 10
#define SYSTEMD_NAME 0x00646d6574737973ULL /* "systemd", as one word */

/* See struct filter_plan. */
const volatile bool has_paths = false;
const volatile bool has_cgroup_rules = false;
const volatile bool needs_included_path = false;
const volatile bool agent_judges = false;

/* Each is a membership plus its enum admission, in one word so that neither side needs a lock. */
volatile __u64 admissions[ADMISSION_SETS * ADMISSION_WAYS];
volatile __u64 cgroup_renames;
volatile __u64 cgroup_moves; /* 0: they are not watched */

/* CPUs share these without a lock, so a torn one must fail its check. */
static volatile struct shortcut {
	__u64 membership, check;
} shortcuts[1 << SHORTCUT_BITS];

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(struct path_key));
	__uint(value_size, sizeof(__u32)); /* enum path_match */
} path_rules SEC(".maps");

struct survey {
	__u64 cgroups[MAX_HIERARCHIES];
	__u64 ancestors[CGROUP_MAX_DEPTH];
	__u64 n_cgroups, text_bytes;
	struct path_key key;
	struct membership_record record;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct survey));
} surveys SEC(".maps");

static __always_inline struct css_set *current_set(void)
{
	return BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), cgroups);
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash + value + 1) * 0x9E3779B97F4A7C15ULL;
	return hash ^ hash >> 29;
}

/*
 * Only this list leads to hierarchies without controllers, such as systemd's. Addresses are reused
 * at once, but a cgroup's serial number never is. Returns 0 if the list does not end.
 */
static __always_inline __u64 identify(struct css_set *set, struct survey *v)
{
	struct list_head *head = __builtin_preserve_access_index(&set->cgrp_links);
	struct list_head *at = BPF_CORE_READ(head, next);
	__u64 hash = cgroup_renames;

	for (__u64 i = 0; i < MAX_HIERARCHIES; i++) {
		struct cgrp_cset_link *link =
			(void *)at - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

		hash = mix(hash, BPF_CORE_READ(cgroup, self.serial_nr));
		v->cgroups[i] = (__u64)cgroup;
		v->n_cgroups = i + 1;
		at = BPF_CORE_READ(at, next);
		if (at == head)
			return (hash | 1) << ADMISSION_BITS;
	}
	return 0;
}

/* Global functions, here and below, keep the verifier from multiplying the loops' lengths. */
__noinline int add_name(__u64 cgroup)
{
	const char *name = BPF_CORE_READ((struct cgroup *)cgroup, kn, name);
	struct survey *v = lookup(&surveys, 0);
	__u64 at = v ? v->text_bytes : 0;

	if (!v || at > MEMBERSHIP_TEXT_BYTES - NAME_BYTES - 2)
		return false;

	/* A longer name is cut, and then ends where no rule's can. */
	__u64 bytes = bpf_probe_read_kernel_str(v->record.text + at, NAME_BYTES, name);
	if (bytes - 1 >= NAME_BYTES)
		return false;
	v->text_bytes = at + bytes;
	return true;
}

__noinline int add_byte(__u64 back, __u64 byte)
{
	struct survey *v = lookup(&surveys, 0);
	__u64 at = v ? v->text_bytes - back : 0;

	if (!v || at >= MEMBERSHIP_TEXT_BYTES)
		return false;
	v->record.text[at] = (char)byte;
	v->text_bytes = at + 1;
	return true;
}

__noinline int add_path(__u64 innermost)
{
	struct cgroup *cgroup = (struct cgroup *)innermost;
	__u32 depth = BPF_CORE_READ(cgroup, level);
	struct survey *v = lookup(&surveys, 0);

	if (!v || depth > CGROUP_MAX_DEPTH || !add_byte(0, '/'))
		return false;
	for (__u32 i = 0; i < CGROUP_MAX_DEPTH; i++) {
		v->ancestors[(depth - 1 - i) % CGROUP_MAX_DEPTH] = (__u64)cgroup;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	for (__u32 i = 0; i < CGROUP_MAX_DEPTH && i < depth; i++)
		if (!add_name(v->ancestors[i]) || !add_byte(1, '/'))
			return false;
	return true;
}

static __always_inline char hierarchy_of(struct cgroup *cgroup)
{
	struct cgroup_root *root = BPF_CORE_READ(cgroup, root);
	__u64 name = 0;

	if (BPF_CORE_READ(root, hierarchy_id) == 0)
		return HIERARCHY_UNIFIED;
	if (bpf_core_enum_value_exists(enum cgroup_subsys_id, cpu_cgrp_id) &&
	    BPF_CORE_READ(root, subsys_mask) >>
			    bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id) &
		    1)
		return HIERARCHY_CPU;
	bpf_core_read(&name, sizeof(name), &root->name);
	return name == SYSTEMD_NAME ? HIERARCHY_SYSTEMD : HIERARCHY_OTHER;
}

__noinline int add_line(__u64 cgroup)
{
	struct survey *v = lookup(&surveys, 0);

	if (!v || !add_byte(0, hierarchy_of((struct cgroup *)cgroup)))
		return false;

	__u64 start = v->text_bytes;
	if (!add_path(cgroup))
		return false;
	if (has_paths) {
		__u64 bytes = v->text_bytes - start;

		if (bytes > sizeof(v->key.path))
			bytes = sizeof(v->key.path);
		v->key.bits = bytes * 8;
		if (start >= MEMBERSHIP_TEXT_BYTES ||
		    bpf_probe_read_kernel(v->key.path, bytes, v->record.text + start))
			return false;

		__u32 *matches = bpf_map_lookup_elem(&path_rules, &v->key);
		v->record.matches |= matches ? *matches : 0;
	}
	return add_byte(0, '\n');
}

__noinline int read_paths(void)
{
	struct survey *v = lookup(&surveys, 0);

	if (!v)
		return false;
	v->text_bytes = v->record.matches = 0;
	for (__u64 i = 0; i < MAX_HIERARCHIES && i < v->n_cgroups; i++)
		if (!add_line(v->cgroups[i]))
			return false;
	return true;
}

static __always_inline enum admission judge_paths(const struct membership_record *r)
{
	if (!has_cgroup_rules)
		return ADMISSION_GRANTED;
	if (r->matches & PATH_EXCLUDED)
		return ADMISSION_REFUSED;
	if (!r->whole || agent_judges)
		return ADMISSION_PENDING;
	return needs_included_path && !(r->matches & PATH_INCLUDED) ? ADMISSION_REFUSED
								    : ADMISSION_GRANTED;
}

__noinline int remember(__u64 entry)
{
	volatile __u64 *set = admissions + ADMISSION_SET(entry) * ADMISSION_WAYS;
	__u64 way = 0;

	while (way < ADMISSION_WAYS && set[way])
		way++;
	if (way == ADMISSION_WAYS)
		way = bpf_get_prandom_u32() % ADMISSION_WAYS;
	set[way] = entry;
	return 0;
}

/* The agent gets the paths before any sample that refers to them. */
__noinline int introduce(__u64 membership, __u64 set)
{
	struct survey *v = lookup(&surveys, 0);

	if (!v)
		return ADMISSION_NONE;
	v->record.membership = membership;
	v->record.whole = read_paths();
	if ((__u64)current_set() != set)
		return ADMISSION_NONE;

	enum admission admission = judge_paths(&v->record);
	__u64 wakeup = admission == ADMISSION_PENDING ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	__u64 bytes = v->text_bytes;
	bool told = admission == ADMISSION_REFUSED;

	for (int try = 0; try < OUTPUT_TRIES && !told && bytes <= MEMBERSHIP_TEXT_BYTES; try++)
		told = !bpf_ringbuf_output(&samples, &v->record, MEMBERSHIP_HEADER_BYTES + bytes,
					   wakeup);
	if (!told)
		return ADMISSION_NONE;
	remember(membership | admission);
	return admission;
}

/* Returns an enum admission. */
__noinline int recall(__u64 membership)
{
	volatile __u64 *set = admissions + ADMISSION_SET(membership) * ADMISSION_WAYS;

	for (__u64 way = 0; way < ADMISSION_WAYS; way++) {
		__u64 rest = set[way] ^ membership;

		if (rest >> ADMISSION_BITS == 0)
			return (int)rest;
	}
	return ADMISSION_NONE;
}

SEC("raw_tp/cgroup_attach_task")
int note_move(void *ctx)
{
	__sync_fetch_and_add(&cgroup_moves, 1);
	return 0;
}

/* Only v1 has this. It changes paths, so every membership is judged anew. */
SEC("raw_tp/cgroup_rename")
int note_rename(void *ctx)
{
	__sync_fetch_and_add(&cgroup_renames, 1);
	return 0;
}
