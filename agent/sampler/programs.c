#include "agent/sampler/programs.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "bpf/sampler.skel.h"

#define HOST_PID_NAMESPACE 0xEFFFFFFCU

static int print_if_asked(enum libbpf_print_level level, const char *fmt, va_list args)
{
	return g_getenv("SACCADE_BPF_LOG") && level != LIBBPF_DEBUG ? vfprintf(stderr, fmt, args)
								    : 0;
}

static int find_pid_namespace(uint32_t *inode, struct error *err)
{
	struct stat st;

	if (stat("/proc/self/ns/pid", &st) < 0)
		return error_set(err, -ENOENT, "cannot read /proc/self; mount procfs at /proc");
	*inode = st.st_ino == HOST_PID_NAMESPACE ? 0 : (uint32_t)st.st_ino;
	return 0;
}

static int load_error(struct error *err, int rc)
{
	return error_set(
		err, rc, "load the BPF programs: %s; %s", g_strerror(-rc),
		rc == -EPERM ? "run as root, and check that no sandbox or lockdown forbids BPF"
			     : "Linux 5.10 or later is needed, and SACCADE_BPF_LOG=1 shows more");
}

static int load(struct programs *p, const struct programs_opts *opts, struct error *err)
{
	uint32_t pid_namespace;
	int rc = find_pid_namespace(&pid_namespace, err);

	if (rc == 0)
		rc = counters_open(opts->events, opts->cpus, p->plain_reads, &p->counters, err);
	if (rc < 0)
		return rc;

	struct sampler_bpf *bpf = p->bpf = sampler_bpf__open();
	uint32_t n_counters = p->counters->events->len;

	if (!bpf)
		return load_error(err, error_code(errno));
	bpf->rodata->n_counters = n_counters;
	bpf->rodata->plain_reads = p->plain_reads;
	bpf->rodata->follow_some = opts->follow_some;
	bpf->rodata->pid_namespace = pid_namespace;
	bpf->rodata->wakeup_bytes = opts->ring_bytes / 4;
	bpf_map__set_max_entries(bpf->maps.samples, opts->ring_bytes);
	bpf_map__set_max_entries(bpf->maps.cpu_states, (uint32_t)p->n_cpus);
	bpf_map__set_max_entries(bpf->maps.counters, (uint32_t)p->n_cpus * n_counters);
	if (!opts->follow_some) {
		bpf_map__set_max_entries(bpf->maps.followed, 1);
		bpf_program__set_autoload(bpf->progs.follow_fork, false);
	}
	return sampler_bpf__load(bpf) < 0 ? load_error(err, error_code(errno)) : 0;
}

static int connect_counters(const struct programs *p, const GArray *cpus, struct error *err)
{
	uint32_t n = p->counters->events->len;

	for (uint32_t i = 0; i < p->counters->fds->len; i++) {
		uint32_t key = (uint32_t)g_array_index(cpus, int, i / n) * n + i % n;

		if (bpf_map_update_elem(bpf_map__fd(p->bpf->maps.counters), &key,
					&g_array_index(p->counters->fds, int, i), BPF_ANY) < 0)
			return error_sys(err, "hand a counter to the BPF programs");
	}
	return 0;
}

static void *map_array(const struct bpf_map *map, size_t bytes)
{
	void *p = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return p == MAP_FAILED ? NULL : p;
}

static int start_following(struct programs *p, struct error *err)
{
	p->followed = map_array(p->bpf->maps.followed, FOLLOW_PIDS);
	if (p->followed)
		p->bpf->links.follow_fork = bpf_program__attach(p->bpf->progs.follow_fork);
	return p->bpf->links.follow_fork ? 0 : error_sys(err, "follow child processes");
}

int programs_load(struct programs *p, const struct programs_opts *opts, struct error *err)
{
	size_t n_cpus = (size_t)g_array_index(opts->cpus, int, opts->cpus->len - 1) + 1;

	libbpf_set_strict_mode(LIBBPF_STRICT_ALL);
	libbpf_set_print(print_if_asked);
	*p = (struct programs){ .n_cpus = n_cpus };

	int rc = load(p, opts, err);
	if (rc == -EINVAL && p->bpf) {
		/* That is how the verifier refuses a helper. */
		programs_unload(p);
		*p = (struct programs){ .n_cpus = n_cpus, .plain_reads = true };
		rc = load(p, opts, err);
	}
	if (rc == 0)
		rc = connect_counters(p, opts->cpus, err);
	if (rc < 0)
		return rc;
	p->cpus = map_array(p->bpf->maps.cpu_states, n_cpus * sizeof(struct cpu_state));
	if (!p->cpus)
		return error_sys(err, "map the CPUs' state");
	return opts->follow_some ? start_following(p, err) : 0;
}

void programs_unload(struct programs *p)
{
	if (p->cpus)
		munmap((void *)p->cpus, p->n_cpus * sizeof(struct cpu_state));
	if (p->followed)
		munmap((void *)p->followed, FOLLOW_PIDS);
	sampler_bpf__destroy(p->bpf);
	counters_free(p->counters);
	*p = (struct programs){ 0 };
}
