#include "agent/labels/labeler.h"

#include <string.h>

#include "agent/host.h"
#include "agent/labels/memberships.h"
#include "base/array.h"

#define OWN_LABELS 12
_Static_assert(OWN_LABELS + SETTINGS_MAX_LABELS + SETTINGS_MAX_ENV_LABELS <= BATCH_MAX_LABELS,
	       "a sample's labels fit in a batch");

struct labeler {
	const struct settings *settings;
	struct memberships *memberships;
	struct pods *pods;
	struct pod *pod; /* of the last sample, whose labels point into it */
	bool has_cgroup_rules;
	char *cpu_model;
	char thread[sizeof(((struct sample_record *)0)->thread_name) + 1];
	struct label_losses {
		uint64_t cgroup_unjudged, cgroup_unread, stacks_withheld, environment_unread;
		uint64_t pod_unknown, container_unknown, pod_unjudged;
	} losses;
};

struct labeler *labeler_new(const struct settings *settings, struct pods *pods,
			    volatile __u64 *admissions)
{
	struct labeler *l = g_new0(struct labeler, 1);

	l->settings = settings;
	l->pods = pods;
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

static enum pod_knowledge add_pod(struct labeler *l, const struct cgroup_labels *cgroup,
				  GPtrArray *out)
{
	const struct settings *s = l->settings;

	if (!l->pods || !*cgroup->pod)
		return POD_KNOWN;
	pod_unref(l->pod);
	l->pod = pods_find(l->pods, cgroup->pod);
	if (!l->pod)
		return POD_UNKNOWN;

	const struct pod_container *c = pod_container(l->pod, cgroup->container);
	const struct param labels[] = {
		{ "namespace", l->pod->space },       { "pod", l->pod->name },
		{ "workload", l->pod->workload },     { "workload_kind", l->pod->workload_kind },
		{ "service", l->pod->workload },      { "container", c ? c->name : NULL },
		{ "version", c ? c->version : NULL },
	};

	for (guint i = 0; i < s->pod_labels->len; i++)
		add(out, ARRAY_AT(s->pod_labels, struct env_label, i)->label, l->pod->chosen[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		if (!g_hash_table_contains(s->labels, labels[i].name))
			add(out, labels[i].name, labels[i].value);
	return c || !*cgroup->container ? POD_KNOWN : POD_CONTAINER_UNKNOWN;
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
	add(labels, "host", settings_host(s));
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
	enum pod_knowledge pod = add_pod(l, &m->labels, out);

	if (pod != POD_KNOWN && filter_needs_pod(l->settings, pod)) {
		l->losses.pod_unjudged += !r->weight;
		return false;
	}
	add_own(l, r, p, &m->labels, out);
	add(out, "core_type", core_type);
	if (!passes_rules(l, out, m->matches))
		return false;
	l->losses.cgroup_unread += !m->whole;
	l->losses.stacks_withheld += !!(r->flags & SAMPLE_UNJUDGED);
	l->losses.environment_unread += !has_variables;
	l->losses.pod_unknown += pod == POD_UNKNOWN;
	l->losses.container_unknown += pod == POD_CONTAINER_UNKNOWN;
	return true;
}

void labeler_tidy(struct labeler *l)
{
	memberships_tidy(l->memberships);
}

void labeler_charge(struct labeler *l, struct batch *b)
{
	batch_add_loss(b, "cgroup_unjudged", l->losses.cgroup_unjudged, true);
	batch_add_loss(b, "cgroup_unread", l->losses.cgroup_unread, false);
	batch_add_loss(b, "stacks_withheld", l->losses.stacks_withheld, false);
	batch_add_loss(b, "environment_unread", l->losses.environment_unread, false);
	batch_add_loss(b, "pod_unjudged", l->losses.pod_unjudged, true);
	batch_add_loss(b, "pod_unknown", l->losses.pod_unknown, false);
	batch_add_loss(b, "container_unknown", l->losses.container_unknown, false);
	l->losses = (struct label_losses){ 0 };
}

void labeler_free(struct labeler *l)
{
	if (!l)
		return;
	memberships_free(l->memberships);
	pod_unref(l->pod);
	g_free(l->cpu_model);
	g_free(l);
}
