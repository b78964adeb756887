#include "collector/rollout/status.h"

#include "base/array.h"
#include "base/fields.h"
#include "base/prometheus.h"
#include "collector/rollout/upgrades.h"

#define MOST_REFUSALS 10

/* The worst first. */
enum uptake {
	UPTAKE_REFUSED,
	UPTAKE_WAITING,
	UPTAKE_SILENT,
	UPTAKE_UNSUPPORTED,
	UPTAKE_APPLIED,
	UPTAKES,
};
static const char *const uptake_names[UPTAKES] = { "refused", "waiting", "silent", "unsupported",
						   "applied" };

/* An agent reports only once it has acted on an offer, and then gives that offer's tag. */
static enum uptake uptake_of(const struct scene *s, const struct member *m, const struct version *v)
{
	if (!m->poll)
		return member_is_silent(m, INT64_MIN / 2, s->now_ns) ? UPTAKE_SILENT
								     : UPTAKE_UNSUPPORTED;
	if (!member_is_listening(m, s->now_ns))
		return UPTAKE_SILENT;

	g_autoptr(GPtrArray) offer = versions_for(s->versions, m->poll, m->witness.is_canary);

	if (strcmp(offer_tag(offer).text, m->poll->tag) != 0 ||
	    (v && v->number > versions_latest(s->versions)))
		return UPTAKE_WAITING;
	if (v ? poll_note(m->poll->refused, v->number) != NULL : m->poll->refused->len > 0)
		return UPTAKE_REFUSED;
	return UPTAKE_APPLIED;
}

static void count_overridden(const struct poll *host, const struct version *v, json_t *counts)
{
	ARRAY_EACH(const struct poll_note, note, host->overridden) {
		if (note->version == v->number && json_object_get(version_settings(v), note->text))
			json_object_set_new(counts, note->text,
					    json_integer(integer_at(counts, note->text) + 1));
	}
}

static json_t *hosts_of(const struct scene *s, const struct version *v)
{
	json_t *refusals = json_array(), *overridden = json_object();
	const struct version *baking = s->versions->baking;
	bool is_on_trial = baking && !version_is_burst(v) && strcmp(baking->scope, v->scope) == 0;
	json_int_t counts[UPTAKES] = { 0 }, selected = 0;

	MEMBERS_EACH(m, s->members)
	{
		if (!m->poll || !version_selects(v, m->poll))
			continue;
		selected++;
		if (is_on_trial && m->witness.is_canary != (v == baking))
			continue;

		enum uptake uptake = uptake_of(s, m, v);

		counts[uptake]++;
		count_overridden(m->poll, v, overridden);
		if (uptake == UPTAKE_REFUSED && json_array_size(refusals) < MOST_REFUSALS)
			json_array_append_new(refusals,
					      json_pack("{ss ss}", "host", m->name, "reason",
							poll_note(m->poll->refused, v->number)));
	}
	return json_pack("{sI sI sI sI sI so so}", "selected", selected, "applied",
			 counts[UPTAKE_APPLIED], "refused", counts[UPTAKE_REFUSED], "waiting",
			 counts[UPTAKE_WAITING], "silent", counts[UPTAKE_SILENT], "overridden",
			 overridden, "refusals", refusals);
}

json_t *status_of_version(const struct scene *s, const struct version *v, bool with_series)
{
	json_auto_t *shown = json_copy(v->record);

	json_object_del(shown, "format");
	if (!with_series)
		json_object_del(shown, "series");
	json_object_update_new(shown, json_pack("{sb sb so?}", "current", v->is_current, "unsaved",
						v->is_unsaved, "hosts",
						v->is_current ? hosts_of(s, v) : NULL));
	return json_deep_copy(shown);
}

static json_t *notes_of(const GArray *notes, const char *key)
{
	json_t *list = json_array();

	for (guint i = 0; notes && i < notes->len; i++) {
		const struct poll_note *note = ARRAY_AT(notes, struct poll_note, i);

		json_array_append_new(list, json_pack("{sI ss}", "version",
						      (json_int_t)note->version, key, note->text));
	}
	return list;
}

struct host_line {
	const struct member *member;
	enum uptake uptake;
};

static json_t *describe_host(const struct host_line *line)
{
	const struct member *m = line->member;
	const struct poll *p = m->poll;

	return json_pack("{ss ss so? sb so so}", "host", m->name, "state",
			 uptake_names[line->uptake], "config_version",
			 p ? json_integer(p->version) : NULL, "canary", m->witness.is_canary,
			 "refused", notes_of(p ? p->refused : NULL, "reason"), "overridden",
			 notes_of(p ? p->overridden : NULL, "setting"));
}

static int worst_first(const void *left, const void *right)
{
	const struct host_line *a = left, *b = right;
	int order = a->uptake != b->uptake
			    ? COMPARE(a->uptake, b->uptake)
			    : COMPARE(b->member->witness.is_canary, a->member->witness.is_canary);

	return order ? order : strcmp(a->member->name, b->member->name);
}

json_t *status_of_fleet(const struct scene *s, size_t limit)
{
	g_autoptr(GArray) lines = ARRAY_OF(struct host_line);
	json_t *current = json_array(), *hosts = json_array(), *states = json_object();
	json_int_t counts[UPTAKES] = { 0 };

	for (guint i = 0; i < s->versions->offered->len; i++)
		json_array_append_new(current,
				      status_of_version(s, s->versions->offered->pdata[i], false));
	MEMBERS_EACH(m, s->members)
	{
		struct host_line line = { m, uptake_of(s, m, NULL) };

		counts[line.uptake]++;
		g_array_append_val(lines, line);
	}
	g_array_sort(lines, worst_first);
	for (guint i = 0; i < MIN(lines->len, limit); i++)
		json_array_append_new(hosts, describe_host(ARRAY_AT(lines, struct host_line, i)));
	for (enum uptake u = 0; u < UPTAKES; u++)
		json_object_set_new(states, uptake_names[u], json_integer(counts[u]));
	return json_pack("{sI so so so sI}", "latest", (json_int_t)versions_latest(s->versions),
			 "current", current, "states", states, "hosts", hosts, "total_hosts",
			 (json_int_t)lines->len);
}

static void describe_upgrades(const struct scene *s, GString *out)
{
	static const struct {
		const char *name, *field, *help;
	} series[] = {
		{ "agent_upgrade_cost_ratio", "cost_ratio",
		  "What a release of the agent costs, over what the same hosts' previous one did." },
		{ "agent_upgrade_costlier", "costlier", "1 if that is clearly more." },
	};
	json_auto_t *upgrades = upgrades_describe(s->members, s->now_ns);
	const json_t *u;
	size_t i;

	for (size_t k = 0; k < G_N_ELEMENTS(series); k++) {
		prometheus_declare(out, series[k].name, series[k].help);
		json_array_foreach(upgrades, i, u) {
			if (has_number(u, "cost_ratio"))
				prometheus_put(out, series[k].name,
					       LABELS("version", text_at(u, "version"), "previous",
						      text_at(u, "previous")),
					       number_at(u, series[k].field) +
						       flag_at(u, series[k].field));
		}
	}
}

void status_describe(const struct scene *s, GString *out)
{
	double fates[FATES] = { 0 }, uptakes[UPTAKES] = { 0 };

	for (guint i = 0; i < s->versions->all->len; i++)
		fates[((struct version *)s->versions->all->pdata[i])->fate]++;
	MEMBERS_EACH(m, s->members)
	uptakes[uptake_of(s, m, NULL)]++;
	prometheus_declare(out, "config_versions", "Versions of pushed settings, by their state.");
	for (enum fate f = 0; f < FATES; f++)
		prometheus_put(out, "config_versions", LABELS("state", fate_names[f]), fates[f]);
	prometheus_declare(out, "config_hosts", "Hosts, by what they made of the pushed settings.");
	for (enum uptake u = 0; u < UPTAKES; u++)
		prometheus_put(out, "config_hosts", LABELS("state", uptake_names[u]), uptakes[u]);
	describe_upgrades(s, out);
}
