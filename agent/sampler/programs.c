#include "agent/sampler/programs.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "agent/labels/filter.h"
#include "agent/loader.h"
#include "bpf/sampler.skel.h"
#include "bpf/with_module.skel.h"
#include "symbols/machine.h"

static int load_error(const struct programs *p, struct error *err, int rc)
{
	const char *remedy = "Linux 5.10 or later is needed, and SACCADE_BPF_LOG=1 shows more";

	if (rc == -EPERM)
		remedy = "check that no sandbox or lockdown forbids BPF, and before "
			 "Linux 5.11 raise the limit on locked memory";
	if (p->engine == ENGINE_MODULE)
		remedy = "finding the module's function takes CAP_SYS_ADMIN, and SACCADE_BPF_LOG=1 "
			 "shows more";
	return error_set(err, rc, "load the BPF programs: %s; %s", g_strerror(-rc), remedy);
}

/* Both objects come from one source, so the one skeleton describes either. */
static struct sampler_bpf *open_object(enum engine engine)
{
	if (engine != ENGINE_MODULE)
		return sampler_bpf__open();
	_Static_assert(sizeof(struct sampler_bpf) == sizeof(struct with_module_bpf), "one layout");
	return (struct sampler_bpf *)with_module_bpf__open();
}

static void plan_filter(struct sampler_bpf *bpf, const struct settings *settings)
{
	struct filter_plan plan = filter_plan(settings);

	bpf->rodata->has_paths = plan.has_paths;
	bpf->rodata->has_cgroup_rules = plan.has_cgroup_rules;
	bpf->rodata->needs_included_path = plan.needs_included_path;
	bpf->rodata->agent_judges = plan.agent_judges;
	bpf_map__set_max_entries(bpf->maps.path_rules, settings->rules->len + 1);
	bpf_program__set_autoload(bpf->progs.note_move, !plan.has_cgroup_rules);
	bpf_program__set_autoload(bpf->progs.note_rename, plan.has_paths || plan.has_cgroup_rules);
}

static int load(struct programs *p, const struct programs_opts *opts, struct error *err)
{
	uint32_t pid_namespace;
	struct timespec tick;
	int rc = loader_pid_namespace(&pid_namespace, err);

	if (rc < 0)
		return rc;

	struct sampler_bpf *bpf = p->bpf = open_object(p->engine);
	bool is_module = p->engine == ENGINE_MODULE, is_timer = p->engine == ENGINE_TIMER;

	if (!bpf)
		return load_error(p, err, error_code(errno));
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	bpf->rodata->by_cycles = !is_timer;
	bpf->rodata->plain_reads = p->plain_reads;
	bpf->rodata->follow_some = opts->follow_some;
	bpf->rodata->pid_namespace = pid_namespace;
	bpf->rodata->agent_pid = (uint32_t)getpid();
	bpf->rodata->tick_ns = (uint64_t)tick.tv_nsec;
	bpf->rodata->ring_bytes = opts->ring_bytes;
	bpf->rodata->pc_index = host_machine->saved_pc;
	bpf->rodata->sp_index = host_machine->saved[host_machine->sp];
	bpf->rodata->fp_index = host_machine->saved[host_machine->fp];
	plan_filter(bpf, opts->settings);
	bpf_map__set_max_entries(bpf->maps.samples, opts->ring_bytes);
	bpf_map__set_max_entries(bpf->maps.cpu_states, (uint32_t)p->n_cpus);
	bpf_map__set_max_entries(bpf->maps.counters, (uint32_t)p->n_cpus * WINDOW_MAX_COUNTERS);
	if (!opts->follow_some)
		bpf_map__set_max_entries(bpf->maps.followed, 1);
	bpf_program__set_autoload(bpf->progs.follow_fork, opts->follow_some);
	bpf_program__set_autoload(bpf->progs.sample_event, settings_event_rate(opts->settings) > 0);
	bpf_program__set_autoload(bpf->progs.sample_alternate, is_module);
	bpf_program__set_autoload(bpf->progs.sample_open, !is_module);
	bpf_program__set_autoload(bpf->progs.sample_close, !is_module);
	bpf_program__set_autoload(bpf->progs.calibration_open, is_timer);
	bpf_program__set_autoload(bpf->progs.calibration_close, is_timer);
	return sampler_bpf__load(bpf) < 0 ? load_error(p, err, error_code(errno)) : 0;
}

int programs_connect(const struct programs *p, int cpu, uint32_t i, int fd)
{
	uint32_t key = (uint32_t)cpu * WINDOW_MAX_COUNTERS + i;
	int map = bpf_map__fd(p->bpf->maps.counters);

	return fd < 0 ? bpf_map_delete_elem(map, &key)
		      : bpf_map_update_elem(map, &key, &fd, BPF_ANY);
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

static int start_filtering(struct programs *p, const struct settings *settings, struct error *err)
{
	int rc = loader_put_rules(p->bpf->maps.path_rules, settings, err);

	if (rc < 0)
		return rc;
	/* Without this one, samples only take longer. */
	if (bpf_program__autoload(p->bpf->progs.note_move))
		p->bpf->links.note_move = bpf_program__attach(p->bpf->progs.note_move);
	p->bpf->bss->cgroup_moves = p->bpf->links.note_move != NULL;
	if (!bpf_program__autoload(p->bpf->progs.note_rename))
		return 0;
	p->bpf->links.note_rename = bpf_program__attach(p->bpf->progs.note_rename);
	return p->bpf->links.note_rename ? 0 : error_sys(err, "watch for renamed cgroups");
}

int programs_load(struct programs *p, const struct programs_opts *opts, struct error *err)
{
	struct programs fresh = { .engine = opts->engine, .n_cpus = opts->n_cpus };

	loader_start();
	*p = fresh;

	int rc = load(p, opts, err);
	if (rc == -EINVAL && p->bpf) {
		/* That is how the verifier refuses a helper. */
		programs_unload(p);
		*p = fresh;
		p->plain_reads = true;
		rc = load(p, opts, err);
	}
	if (rc == 0)
		rc = start_filtering(p, opts->settings, err);
	if (rc < 0)
		return rc;
	p->cpus = map_array(p->bpf->maps.cpu_states, p->n_cpus * sizeof(struct cpu_state));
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
	*p = (struct programs){ 0 };
}
