#include "agent/labels/labeler.h"

#include <string.h>

#include "agent/host.h"
#include "agent/labels/memberships.h"

#define OWN_LABELS 8
_Static_assert(OWN_LABELS + SETTINGS_MAX_LABELS + SETTINGS_MAX_ENV_LABELS <= BATCH_MAX_LABELS,
	       "a sample's labels fit in a batch");

struct labeler {
	const struct settings *settings;
	struct memberships *memberships;
	bool has_cgroup_rules;
	char *cpu_model;
	char thread[sizeof(((struct sample_record *)0)->thread_name) + 1];
	struct label_losses {
		uint64_t cgroup_unjudged, cgroup_unread, stacks_withheld, environment_unread;
	} losses;
};

struct labeler *labeler_new(const struct settings *settings, volatile __u64 *admissions)
{
	struct labeler *l = g_new0(struct labeler, 1);

	l->settings = settings;
	l->memberships = memberships_new(settings, admissions);
	l->has_cgroup_rules = filter_plan(settings).has_cgroup_rules;
	l->cpu_model = host_cpu_model();
	return l;
}

void labeler_learn(void *labeler, const struct membership_record *r, size_t text_bytes)
{
	memberships_learn(((struct labeler *)labeler)->memberships, r, text_bytes);
}

char *const *labeler_cgroups(struct labeler *l, uint64_t membership)
{
	const struct membership *m = memberships_find(l->memberships, membership);

	return m ? m->paths : NULL;
}

/* The first value that a name gets is the one that counts. */
static void add(GPtrArray *labels, const char *name, const char *value)
{
	if (!value || !*value)
		return;
	for (guint i = 0; i < labels->len; i += 2)
		if (strcmp(labels->pdata[i], name) == 0)
			return;
	g_ptr_array_add(labels, (char *)name);
	g_ptr_array_add(labels, (char *)value);
}

/* Returns false if the variables are unknown. */
static bool add_variables(const struct labeler *l, const struct sample_record *r,
			  const struct process *p, GPtrArray *out)
{
	const GArray *wanted = l->settings->env_labels;

	if (!wanted->len || (r->flags & SAMPLE_KERNEL_THREAD))
		return true;
	if (!p || (p->started_ns && p->started_ns != r->started_ns))
		return false;

	char *const *values = environment_values(p->environment, wanted, r, p->parent);
	for (guint i = 0; values && i < wanted->len; i++)
		add(out, ARRAY_AT(wanted, struct env_label, i)->label, values[i]);
	return values != NULL;
}

static void add_own(struct labeler *l, const struct sample_record *r, const struct process *p,
		    const struct cgroup_labels *cgroup, GPtrArray *out)
{
	const char *command = p && *p->command ? p->command : l->thread;

	memcpy(l->thread, r->thread_name, sizeof(r->thread_name));
	if (r->flags & SAMPLE_KERNEL_THREAD) {
		command = "kernel";
	} else {
		add(out, "service", cgroup_service(cgroup));
		add(out, "container", cgroup->container);
		if (!g_hash_table_contains(l->settings->labels, "pod"))
			add(out, "pod", cgroup->pod);
	}
	add(out, "service", command);
	add(out, "process", command);
	add(out, "thread", l->thread);
}

/* Rules also see the labels that a batch has once for all its samples. */
static bool passes_rules(const struct labeler *l, GPtrArray *labels, uint32_t matches)
{
	const struct settings *s = l->settings;
	guint own = labels->len;

	if (!s->rules->len)
		return true;
	add(labels, "host", s->host ? s->host : g_get_host_name());
	add(labels, "cpu_model", l->cpu_model);

	bool kept = filter_keeps(s, labels, matches);
	g_ptr_array_set_size(labels, (gint)own);
	return kept;
}

bool labeler_describe(struct labeler *l, const struct sample_record *r, struct process *p,
		      const char *core_type, GPtrArray *out)
{
	static const struct membership unknown;
	const struct membership *m = memberships_find(l->memberships, r->membership);

	if (!m)
		m = &unknown;
	if (r->flags & SAMPLE_UNJUDGED)
		memberships_answer(l->memberships, m);
	if (l->has_cgroup_rules && !m->admitted) {
		l->losses.cgroup_unjudged += !m->whole && !r->weight;
		return false;
	}

	bool has_variables = add_variables(l, r, p, out);
	add_own(l, r, p, &m->labels, out);
	add(out, "core_type", core_type);
	if (!passes_rules(l, out, m->matches))
		return false;
	l->losses.cgroup_unread += !m->whole;
	l->losses.stacks_withheld += !!(r->flags & SAMPLE_UNJUDGED);
	l->losses.environment_unread += !has_variables;
	return true;
}

void labeler_tidy(struct labeler *l, int64_t now_ns)
{
	memberships_tidy(l->memberships);
}

void labeler_charge(struct labeler *l, struct batch *b)
{
	batch_add_loss(b, "cgroup_unjudged", l->losses.cgroup_unjudged, true);
	batch_add_loss(b, "cgroup_unread", l->losses.cgroup_unread, false);
	batch_add_loss(b, "stacks_withheld", l->losses.stacks_withheld, false);
	batch_add_loss(b, "environment_unread", l->losses.environment_unread, false);
	l->losses = (struct label_losses){ 0 };
}

void labeler_free(struct labeler *l)
{
	if (!l)
		return;
	memberships_free(l->memberships);
	g_free(l->cpu_model);
	g_free(l);
}
