#include "agent/counting/abacus.h"

#include "agent/counting/direct.h"
#include "agent/counting/switches.h"
#include "agent/host.h"
#include "agent/loader.h"
#include "base/array.h"

struct abacus {
	struct slate *slate;
	const struct scope *scope;
	struct abacus_info info;
	/* One of the first two. A whole host needs no programs, but shares its counters too. */
	struct switches *switches;
	struct direct *direct;
	struct commons *commons;
	struct perf_count *counts; /* the caller's, during a reading */
};

static int open_shared(struct abacus *a, struct error *err)
{
	if (!host_may_trace())
		return error_set(err, -EPERM,
				 "sharing counters takes root, or CAP_BPF and CAP_PERFMON");
	if (a->scope->kind != SCOPE_HOST)
		return host_check_btf(err) < 0
			       ? -ENOENT
			       : switches_open(a->slate, a->scope, &a->switches, err);
	loader_start();

	int rc = commons_open(&a->commons, err);

	return rc < 0 ? rc : direct_open(a->slate, a->scope, a->commons, &a->direct, err);
}

int abacus_open(struct slate *slate, const struct scope *scope, bool plain, struct abacus **out,
		struct error *err)
{
	struct abacus *a = g_new(struct abacus, 1);

	*a = (struct abacus){ slate, scope };
	a->info.shared = !plain && open_shared(a, err) == 0;
	if (a->info.shared) {
		a->info.why_alone = a->switches ? switches_why_alone(a->switches)
						: commons_why_alone(a->commons);
	} else {
		a->info.why_plain = g_strdup(plain ? "it was asked for" : err->text);
		commons_free(g_steal_pointer(&a->commons));

		int rc = direct_open(slate, scope, NULL, &a->direct, err);

		if (rc < 0) {
			abacus_free(a);
			return rc;
		}
	}
	*out = a;
	return 0;
}

static const struct cgroup_folder *find_cgroup(const struct scope *scope, uint64_t id)
{
	for (guint row = 0; scope->kind == SCOPE_CGROUPS && row < scope->cgroups->len; row++)
		if (ARRAY_AT(scope->cgroups, struct cgroup_folder, row)->id == id)
			return ARRAY_AT(scope->cgroups, struct cgroup_folder, row);
	return NULL;
}

/* The programs pay only the innermost cgroup, so that a switch costs the same for any number. */
static void add_account(void *abacus, const struct account_key *key,
			const struct perf_count *counts)
{
	const struct abacus *a = abacus;
	const struct cgroup_folder *paid = find_cgroup(a->scope, key->id);
	guint n = a->slate->events->len;

	for (guint row = 0; row < scope_rows(a->scope); row++) {
		if (paid && !cgroupfs_contains(
				    ARRAY_AT(a->scope->cgroups, struct cgroup_folder, row), paid))
			continue;
		for (guint i = 0; i < n; i++)
			perf_count_add(&a->counts[row * n + i], counts[i]);
	}
}

static char *shortfall_of(const struct abacus *a)
{
	if (a->direct)
		return g_strdup(direct_shortfall(a->direct));

	struct counting_usage usage = switches_usage(a->switches);

	if (usage.untracked_tasks)
		return g_strdup_printf(
			"the task table was full at %u, and %llu new tasks and their descendants were "
			"not counted; raise --max-tasks",
			a->scope->max_tasks, usage.untracked_tasks);
	return usage.unbooked_ns
		       ? g_strdup("some tasks' cgroups nest too deep to tell whose they are")
		       : NULL;
}

void abacus_read(struct abacus *a, struct perf_count *counts)
{
	a->counts = counts;
	if (a->direct) {
		direct_read(a->direct, counts);
	} else {
		switches_flush(a->switches);
		switches_drain(a->switches, add_account, a);
	}
	g_free(a->info.shortfall);
	a->info.shortfall = shortfall_of(a);
}

const struct abacus_info *abacus_info(const struct abacus *a)
{
	return &a->info;
}

void abacus_free(struct abacus *a)
{
	if (!a)
		return;
	switches_free(a->switches);
	direct_free(a->direct);
	commons_free(a->commons);
	g_free(a->info.why_plain);
	g_free(a->info.shortfall);
	g_free(a);
}
