#include "collector/rollout/rollout.h"

#include <math.h>

#include "base/clock.h"
#include "base/fields.h"
#include "collector/rollout/canaries.h"

/* Before this share of the bake, only a refusal ends it. */
#define EARLIEST 0.25
/* Past twice the bake, evidence still has this many intervals to come. */
#define SPARE_INTERVALS 4
#define POINTS_A_STAGE 30
#define MOST_POINTS 1000
#define MOST_NAMES_KEPT 100

static json_t *part_of(const struct rollout *r, const char *key)
{
	return json_object_get(r->versions->baking->record, key);
}

static double bake_ns(const struct rollout *r)
{
	return number_at(part_of(r, "plan"), "bake_seconds") * SECOND;
}

static void mark_canaries(struct rollout *r)
{
	const json_t *name;
	size_t i;

	json_array_foreach(part_of(r, "canaries"), i, name) {
		struct member *m = members_get(r->members, text_of(name));

		if (m)
			m->is_watched = m->witness.is_canary = true;
	}
}

void rollout_follow(struct rollout *r)
{
	MEMBERS_EACH(m, r->members)
	m->witness.is_canary = false;
	if (r->versions->baking)
		mark_canaries(r);
}

static void begin_stage(struct rollout *r, struct instant now)
{
	MEMBERS_EACH(m, r->members)
	{
		m->witness = (struct witness){ .before = m->witness.before };
		/* A host that was gone before says nothing of what is usual now. */
		m->is_watched = !member_is_silent(m, INT64_MIN / 2, now.steady_ns);
	}
	mark_canaries(r);
	r->stage_ns = r->point_ns = now.steady_ns;
	r->point_of_canaries = r->point_of_others = (struct vitals){ 0 };
	json_array_append_new(part_of(r, "stages"),
			      json_pack("{sO ss sn}", "stage", part_of(r, "stage"), "began",
					format_time(now.unix_ns).text, "verdict"));
}

static json_t *last_stage(const struct rollout *r)
{
	return json_array_get(part_of(r, "stages"), json_array_size(part_of(r, "stages")) - 1);
}

void rollout_begin(struct rollout *r, struct instant now)
{
	/* What was seen of it went with the last run of the collector. */
	if (json_is_null(json_object_get(last_stage(r), "verdict")))
		json_object_set_new(last_stage(r), "verdict", json_string("interrupted"));
	MEMBERS_EACH(m, r->members)
	m->witness.before = m->past;
	begin_stage(r, now);
}

static bool is_compared(const struct rollout *r, const struct member *m)
{
	return m->witness.is_canary ||
	       (m->is_watched && m->poll && version_selects(r->versions->baking, m->poll));
}

void rollout_take(struct rollout *r, struct member *m, const struct beat *beat)
{
	const struct version *v = r->versions->baking,
			     *its = versions_find(r->versions, beat->version);
	bool is_canary = m->witness.is_canary;

	if (!v || (is_canary ? its != v : its && its->fate != FATE_PROMOTED))
		return;
	m->is_watched = true;
	vitals_add(&m->witness.during, 1, &beat->vitals);
	if (is_compared(r, m))
		vitals_add(is_canary ? &r->point_of_canaries : &r->point_of_others, 1,
			   &beat->vitals);
}

static void add_point(struct rollout *r, struct instant now)
{
	if (json_array_size(part_of(r, "series")) < MOST_POINTS &&
	    r->point_of_canaries.batches + r->point_of_others.batches > 0)
		json_array_append_new(part_of(r, "series"),
				      json_pack("{ss so so}", "time", format_time(now.unix_ns).text,
						"canaries_percent",
						json_figure(vitals_percent(&r->point_of_canaries)),
						"others_percent",
						json_figure(vitals_percent(&r->point_of_others))));
	r->point_ns = now.steady_ns;
	r->point_of_canaries = r->point_of_others = (struct vitals){ 0 };
}

void rollout_end(struct rollout *r, enum fate fate, const char *reason, struct instant now)
{
	if (!r->versions->baking)
		return;

	json_t *canaries = part_of(r, "canaries");

	add_point(r, now);
	json_object_set_new(last_stage(r), "verdict",
			    json_string(fate == FATE_PROMOTED ? "passed" : fate_names[fate]));
	while (json_array_size(canaries) > MOST_NAMES_KEPT)
		json_array_remove(canaries, json_array_size(canaries) - 1);
	MEMBERS_EACH(m, r->members)
	m->witness = (struct witness){ 0 };
	versions_end(r->versions, r->versions->baking, fate, reason, now);
}

static void pass_stage(struct rollout *r, struct instant now)
{
	struct version *v = r->versions->baking;
	json_int_t done = integer_at(v->record, "stage");
	const json_t *next =
		json_array_get(json_object_get(part_of(r, "plan"), "stages"), (size_t)done);
	struct error unused;

	if (!next) {
		rollout_end(r, FATE_PROMOTED, "the canaries kept within the limits", now);
		return;
	}
	add_point(r, now);
	json_object_set_new(last_stage(r), "verdict", json_string("passed"));
	json_object_set_new(v->record, "stage", json_integer(done + 1));
	canaries_choose(v, next, r->versions, r->members, now.steady_ns, part_of(r, "canaries"),
			&unused);
	begin_stage(r, now);
	v->is_unsaved = true;
}

struct roll_call {
	GPtrArray *witnesses;
	int64_t interval_ns; /* the longest of a canary */
	const struct member *refuser;
};

static void call_roll(const struct rollout *r, int64_t now_ns, struct roll_call *call)
{
	MEMBERS_EACH(m, r->members)
	{
		if (!is_compared(r, m))
			continue;
		m->witness.cpu_model = m->poll ? poll_label(m->poll, "cpu_model") : "";
		m->witness.is_silent = member_is_silent(m, r->stage_ns, now_ns);
		g_ptr_array_add(call->witnesses, &m->witness);
		if (!m->witness.is_canary)
			continue;
		call->interval_ns = MAX(call->interval_ns, member_interval_ns(m));
		if (m->poll && poll_note(m->poll->refused, r->versions->baking->number))
			call->refuser = m;
	}
}

bool rollout_tick(struct rollout *r, struct instant now)
{
	if (!r->versions->baking)
		return false;

	g_autoptr(GPtrArray) witnesses = g_ptr_array_new();
	struct roll_call call = { witnesses };
	double age = (double)(now.steady_ns - r->stage_ns), bake = bake_ns(r);
	struct error why;
	json_t *figures;

	call_roll(r, now.steady_ns, &call);

	enum ruling ruling = judge_stage(
		&(struct hearing){ (const struct witness *const *)witnesses->pdata, witnesses->len,
				   number_at(part_of(r, "plan"), "max_overhead_percent"),
				   age < bake },
		&figures, &why);

	json_object_update_new(last_stage(r), figures);
	json_object_set_new(last_stage(r), "seconds", json_real(round(age / MS) / 1000));
	json_object_set_new(r->versions->baking->record, "reason",
			    ruling == RULING_PASSED ? json_null() : json_any_text(why.text));
	if ((double)(now.steady_ns - r->point_ns) >=
	    fmax(bake / POINTS_A_STAGE, (double)call.interval_ns))
		add_point(r, now);
	if (call.refuser) {
		error_format(&why, "the canary %s refused it: %s", call.refuser->name,
			     poll_note(call.refuser->poll->refused, r->versions->baking->number));
		rollout_end(r, FATE_ROLLED_BACK, why.text, now);
	} else if (ruling == RULING_FAILED && age >= EARLIEST * bake) {
		rollout_end(r, FATE_ROLLED_BACK, why.text, now);
	} else if (ruling == RULING_PASSED && age >= bake) {
		pass_stage(r, now);
	} else if (age >= 2 * bake + SPARE_INTERVALS * (double)call.interval_ns) {
		rollout_end(r, FATE_INCONCLUSIVE, why.text, now);
	} else {
		return false;
	}
	return true;
}
