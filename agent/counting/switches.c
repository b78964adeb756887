#include "agent/counting/switches.h"

#include <bpf/bpf.h>

#include "agent/counting/commons.h"
#include "agent/counting/turns.h"
#include "agent/host.h"
#include "agent/labels/filter.h"
#include "agent/loader.h"
#include "agent/overhead/gauges.h"
#include "agent/pmu/cpus.h"
#include "agent/sampler/ring.h"
#include "base/array.h"
#include "bpf/counting.skel.h"

#define SERVICE_ACCOUNTS 4096
#define MEMBERSHIP_RING_BYTES (256 << 10)

_Static_assert(SLATE_MAX_EVENTS <= COUNTING_MAX_COUNTERS, "an account holds a slate");

struct switches {
	struct slate *slate;
	const struct scope *scope;
	struct commons *commons;
	struct counting_bpf *bpf;
	struct ring *ring;
	struct turns *turns; /* NULL unless the programs' reads are plain */
	GArray *counted;     /* the slate's index for each of the programs' counters */
	GArray *cpus;        /* all that are possible */
	uint64_t generation;
};

/*
 * The programs have their own clock. They count switches themselves too, because the kernel's event
 * comes after they have run, and so would go to the wrong task.
 */
static bool needs_counter(const struct slate_event *e)
{
	return !e->reason && !slate_is_software(e, PERF_COUNT_SW_CPU_CLOCK) &&
	       !slate_is_software(e, PERF_COUNT_SW_CONTEXT_SWITCHES);
}

static uint32_t account_limit(const struct scope *scope)
{
	/* Two generations are in use during a flush. */
	return scope->kind == SCOPE_SERVICES ? SERVICE_ACCOUNTS : 2 * scope_rows(scope) + 2;
}

static void plan_scope(struct counting_bpf *bpf, const struct scope *scope)
{
	static const enum payee payees[] = {
		[SCOPE_PROCESS] = PAYEE_PROCESS,   [SCOPE_THREAD] = PAYEE_THREAD,
		[SCOPE_COMMAND] = PAYEE_THREAD,    [SCOPE_CGROUPS] = PAYEE_CGROUPS,
		[SCOPE_SERVICES] = PAYEE_SERVICES,
	};
	bool inherits = scope_is_of_tasks(scope) && scope->inherits;

	bpf->rodata->payee = payees[scope->kind];
	bpf->rodata->root = (uint32_t)scope->pid;
	bpf->rodata->inherits = inherits;
	bpf->bss->awaits_exec = scope->kind == SCOPE_COMMAND;
	if (scope->kind == SCOPE_CGROUPS)
		bpf->rodata->hierarchy =
			ARRAY_AT(scope->cgroups, struct cgroup_folder, 0)->hierarchy;
	bpf_map__set_max_entries(bpf->maps.wanted, inherits ? scope->max_tasks : scope_rows(scope));
	bpf_map__set_max_entries(bpf->maps.accounts, account_limit(scope));
	bpf_program__set_autoload(bpf->progs.count_birth, inherits);
	bpf_program__set_autoload(bpf->progs.count_exec, scope->kind == SCOPE_COMMAND);
}

static void plan_services(struct counting_bpf *bpf, const struct settings *settings, bool wanted)
{
	struct filter_plan plan = filter_plan(settings);

	bpf->rodata->by_process = settings->env_labels->len > 0;
	bpf->rodata->has_paths = plan.has_paths;
	bpf->rodata->has_cgroup_rules = plan.has_cgroup_rules;
	bpf->rodata->needs_included_path = plan.needs_included_path;
	bpf->rodata->agent_judges = plan.agent_judges;
	bpf_map__set_max_entries(bpf->maps.path_rules, settings->rules->len + 1);
	bpf_map__set_max_entries(bpf->maps.samples,
				 wanted ? MEMBERSHIP_RING_BYTES : (uint32_t)getpagesize());
	bpf_program__set_autoload(bpf->progs.note_move, wanted);
	bpf_program__set_autoload(bpf->progs.note_rename, wanted);
}

static int load(struct switches *s, struct error *err)
{
	const struct settings *settings = s->slate->catalog->settings;
	uint32_t n = s->counted->len, cpus = (uint32_t)MAX(libbpf_num_possible_cpus(), 1);
	struct counting_bpf *bpf = s->bpf = counting_bpf__open();

	if (!bpf)
		return error_sys(err, "open the BPF programs");

	int rc = loader_pid_namespace(&bpf->rodata->pid_namespace, err);

	bpf->rodata->n_counters = n;
	bpf->rodata->plain_reads = s->turns != NULL;
	bpf_map__set_max_entries(bpf->maps.counters, cpus * n + 1);
	bpf_map__set_value_size(bpf->maps.accounts, offsetof(struct account, counts) +
							    n * sizeof(struct account_count));
	bpf_program__set_autoattach(bpf->progs.count_flush, false);
	plan_scope(bpf, s->scope);
	plan_services(bpf, settings, s->scope->kind == SCOPE_SERVICES);
	if (rc == 0 && counting_bpf__load(bpf) < 0)
		return error_sys(err, "load the BPF programs");
	for (guint i = 0; rc == 0 && s->scope->kind == SCOPE_CGROUPS && i < s->scope->cgroups->len;
	     i++)
		if (bpf_map_update_elem(bpf_map__fd(bpf->maps.wanted),
					&ARRAY_AT(s->scope->cgroups, struct cgroup_folder, i)->id,
					&(uint8_t){ 1 }, BPF_ANY) < 0)
			return error_sys(err, "give the kernel the cgroups");
	if (rc == 0 && s->scope->kind == SCOPE_SERVICES)
		rc = ring_open(bpf_map__fd(bpf->maps.samples), MEMBERSHIP_RING_BYTES,
			       sizeof(struct membership_record), &s->ring, err);
	return rc < 0 ? rc : loader_put_rules(bpf->maps.path_rules, settings, err);
}

/* Returns how many of the CPU's counters have failed, or a negative errno, as for one that is
 * offline. */
static int flush_cpu(const struct switches *s, int cpu)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &s->generation,
		    .ctx_size_in = sizeof(s->generation), .flags = BPF_F_TEST_RUN_ON_CPU,
		    .cpu = (uint32_t)cpu);
	int rc = bpf_prog_test_run_opts(bpf_program__fd(s->bpf->progs.count_flush), &run);

	return rc < 0 ? rc : (int)run.retval;
}

/* Takes a CPU's counters out of the programs' sight, or else puts them there. */
static int connect_cpu(struct switches *s, int cpu, bool connects, struct error *err)
{
	guint type = core_type_of(s->slate->catalog->types, cpu);
	int map = bpf_map__fd(s->bpf->maps.counters);

	for (guint i = 0; i < s->counted->len; i++) {
		struct slate_event *e = slate_at(s->slate, g_array_index(s->counted, guint, i));
		const struct event *event = slate_event_on(e, type);
		uint32_t key = (uint32_t)cpu * s->counted->len + i;
		int fd = -1,
		    rc = event && connects ? commons_take(s->commons, event, cpu, &fd, err) : 0;

		if (rc < 0 && rc != -ENODEV && (s->generation || !slate_refuse(e, rc)))
			return rc;
		if (s->turns)
			turns_watch(s->turns, cpu, i, fd);
		if (fd < 0)
			bpf_map_delete_elem(map, &key);
		else if (bpf_map_update_elem(map, &key, &fd, BPF_ANY) < 0)
			return error_sys(err, "give BPF the counter of %s", e->name);
	}
	return 0;
}

/* A new counter has another start, so the programs must first see that the old one has gone. */
static void repair_cpu(struct switches *s, int cpu)
{
	struct error unused; /* what is missing shows as time in which it did not run */

	connect_cpu(s, cpu, false, &unused);
	flush_cpu(s, cpu);
	connect_cpu(s, cpu, true, &unused);
	flush_cpu(s, cpu);
}

static int events_lacked(const struct switches *s, int cpu)
{
	guint type = core_type_of(s->slate->catalog->types, cpu);
	int n = 0;

	ARRAY_EACH(const guint, i, s->counted)
		n += !slate_event_on(slate_at(s->slate, *i), type);
	return n;
}

void switches_flush(struct switches *s)
{
	s->generation++;
	if (s->turns)
		turns_lap(s->turns);
	ARRAY_EACH(const int, cpu, s->cpus) {
		int failed = flush_cpu(s, *cpu);

		if ((failed >= 0 && s->turns && turns_read(s->turns, *cpu)) ||
		    (failed > 0 && failed > events_lacked(s, *cpu)))
			repair_cpu(s, *cpu);
	}
}

static int start(struct switches *s, struct error *err)
{
	g_autoptr(GArray) online = NULL;
	int rc = cpus_read("", "online", &online, err);

	if (rc == 0)
		rc = cpus_read("", "possible", &s->cpus, err);
	if (rc == 0)
		host_allow_more_files(2 * online->len * s->counted->len);
	for (guint i = 0; rc == 0 && i < online->len; i++)
		rc = connect_cpu(s, g_array_index(online, int, i), true, err);
	if (rc == 0 && counting_bpf__attach(s->bpf) < 0)
		return error_sys(err, "attach the BPF programs");
	for (guint i = 0; rc == 0 && i < online->len; i++) {
		int flushed = flush_cpu(s, g_array_index(online, int, i));

		if (flushed < 0 && flushed != -ENXIO)
			return error_set(err, flushed, "run a BPF program on each CPU: %s",
					 g_strerror(-flushed));
	}
	return rc;
}

int switches_open(struct slate *slate, const struct scope *scope, struct switches **out,
		  struct error *err)
{
	struct switches *s = g_new(struct switches, 1);

	*s = (struct switches){ slate, scope, .counted = ARRAY_OF(guint) };
	for (guint i = 0; i < slate->events->len; i++)
		if (needs_counter(slate_at(slate, i)))
			g_array_append_val(s->counted, i);
	loader_start();

	int rc = commons_open(&s->commons, err);

	if (rc == 0)
		rc = load(s, err);
	if (rc == -EINVAL && s->bpf) {
		/* That is how the verifier refuses a helper. */
		counting_bpf__destroy(s->bpf);
		s->turns = turns_new((guint)MAX(libbpf_num_possible_cpus(), 1), s->counted->len);
		rc = load(s, err);
	}
	if (rc == 0)
		rc = start(s, err);
	if (rc < 0)
		switches_free(s);
	else
		*out = s;
	return rc;
}

static void give_account(const struct switches *s, const struct account_key *key,
			 const struct account *a, account_fn *fn, void *ctx)
{
	struct perf_count counts[SLATE_MAX_EVENTS];

	for (guint i = 0; i < s->slate->events->len; i++) {
		bool is_clock = slate_is_software(slate_at(s->slate, i), PERF_COUNT_SW_CPU_CLOCK);

		counts[i] = (struct perf_count){ is_clock ? a->time_ns : a->switches, a->time_ns,
						 a->time_ns };
	}
	for (guint i = 0; i < s->counted->len; i++) {
		uint64_t running_ns = a->time_ns - MIN(a->counts[i].stopped_ns, a->time_ns);

		if (s->turns && turns_running(s->turns, i) < 1)
			running_ns = (uint64_t)((double)running_ns * turns_running(s->turns, i));
		counts[g_array_index(s->counted, guint, i)] =
			(struct perf_count){ a->counts[i].value, a->time_ns, running_ns };
	}
	fn(ctx, key, counts);
}

/* Deleting a key would send the listing back to the start, so all are listed first. */
void switches_drain(struct switches *s, account_fn *fn, void *ctx)
{
	g_autoptr(GArray) closed = ARRAY_OF(struct account_key);
	int map = bpf_map__fd(s->bpf->maps.accounts);
	struct account_key key, *last = NULL;
	struct account account;

	for (; bpf_map_get_next_key(map, last, &key) == 0; last = &key)
		if (key.generation != s->generation)
			g_array_append_val(closed, key);
	ARRAY_EACH(const struct account_key, k, closed) {
		if (bpf_map_lookup_elem(map, k, &account) == 0 && bpf_map_delete_elem(map, k) == 0)
			give_account(s, k, &account, fn, ctx);
	}
}

struct counting_usage switches_usage(const struct switches *s)
{
	return *(volatile struct counting_usage *)&s->bpf->bss->usage;
}

const char *switches_why_alone(const struct switches *s)
{
	return commons_why_alone(s->commons);
}

uint64_t switches_map_bytes(const struct switches *s)
{
	struct bpf_map *map;
	uint64_t bytes = 0;

	bpf_object__for_each_map(map, s->bpf->obj) bytes += gauge_bpf_map_bytes(bpf_map__fd(map));
	return bytes;
}

void switches_introduce(struct switches *s, membership_fn *fn, void *ctx)
{
	size_t len;

	for (const void *r; (r = ring_peek(s->ring, &len)); ring_pop(s->ring))
		fn(ctx, r, len - MEMBERSHIP_HEADER_BYTES);
}

volatile __u64 *switches_admissions(struct switches *s)
{
	return s->bpf->bss->admissions;
}

void switches_free(struct switches *s)
{
	if (!s)
		return;
	ring_free(s->ring);
	turns_free(s->turns);
	counting_bpf__destroy(s->bpf);
	commons_free(s->commons);
	g_array_unref(s->counted);
	g_clear_pointer(&s->cpus, g_array_unref);
	g_free(s);
}
