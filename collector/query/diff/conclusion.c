#include "collector/query/diff/conclusion.h"

#include "base/array.h"
#include "base/text.h"

/* Of a side, below which finding nothing proves nothing. */
#define LEAST_SAMPLES 100
#define LOSS_NOTED 0.01

/* A new string about the first matcher that nothing in the side's range has; or NULL. */
static int find_wrong_label(const struct side *s, char **out, struct error *err)
{
	AUTO_SELECTION struct selection range = { 0 };
	struct question q = s->question;
	json_auto_t *found = NULL;

	selection_init(&range);
	range.since_ns = q.selection->since_ns;
	range.until_ns = q.selection->until_ns;
	q.selection = &range;

	int rc = find_labels(&q, NULL, &found, err);
	ARRAY_EACH(const struct label_test, test, s->question.selection->matchers) {
		json_t *values = json_object_get(found, test->name);

		if (*out || test->negated || !*test->value || json_object_size(found) == 0 ||
		    (values && (test->regex || json_object_get(values, test->value))))
			continue;

		g_autofree const char **known = sorted_keys(values ? values : found);
		g_autofree char *hint = text_suggest(values ? test->value : test->name, known);
		*out = g_strdup_printf("nothing in its range has the label %s%s%s; %s", test->name,
				       values ? "=" : "", values ? test->value : "", hint);
	}
	return rc;
}

static int why_undecided(const struct side sides[SIDES], const struct terms *t,
			 const struct plan *plan, const struct judgement *j, json_t **out,
			 struct error *err)
{
	for (int side = 0; side < SIDES; side++) {
		const struct side *s = &sides[side];
		g_autofree char *wrong = NULL;
		int rc = s->rows->selected.tally.samples ? 0 : find_wrong_label(s, &wrong, err);

		if (s->watch.expired && t->basis == PER_TIME)
			*out = json_sprintf("retention has removed batches of '%s', and with them "
					    "how long it was watched; compare by share",
					    side_names[side]);
		else if (wrong)
			*out = json_sprintf("'%s' has no samples: %s", side_names[side], wrong);
		else if (s->whole.samples < LEAST_SAMPLES)
			*out = json_sprintf(
				"'%s' has %.0f samples%s%s, and it takes %d; select more "
				"time or hosts",
				side_names[side], s->whole.samples, plan->focus ? " through " : "",
				plan->focus ? plan->focus : "", LEAST_SAMPLES);
		if (rc < 0 || *out)
			return rc;
	}
	if (plan->function && j->pairs->len == 0)
		*out = json_sprintf("neither side has the function '%s'", plan->function);
	else if (!j->decided)
		*out = json_string("the costs vary too much to tell; select more time, or compare "
				   "by share or for each request");
	return 0;
}

static void note_sides(const struct side sides[SIDES], json_t *answer, json_t *notes)
{
	const struct selection *a = sides[BEFORE].question.selection;
	const struct selection *b = sides[AFTER].question.selection;

	for (int side = 0; side < SIDES; side++) {
		double lost = json_number_value(
			json_object_get(json_object_get(answer, side_names[side]), "lost"));

		if (lost > LOSS_NOTED * sides[side].whole.samples)
			json_array_append_new(notes, json_sprintf("The hosts of '%s' lost %.0f "
								  "samples, so it may read low.",
								  side_names[side], lost));
		if (sides[side].watch.missing_batches > 0)
			json_array_append_new(
				notes,
				json_sprintf("'%s' lacks %.0f batches. Cores allow for that; "
					     "costs for each request do not.",
					     side_names[side], sides[side].watch.missing_batches));
	}
	if (sides[BEFORE].question.store == sides[AFTER].question.store &&
	    a->since_ns < b->until_ns && b->since_ns < a->until_ns &&
	    json_equal(json_object_get(json_object_get(answer, "before"), "labels"),
		       json_object_get(json_object_get(answer, "after"), "labels")))
		json_array_append_new(notes,
				      json_string("The sides overlap, which hides changes."));
}

static const char *note_on_whole(const struct terms *t, const struct judgement *j)
{
	if (t->basis != PER_TIME || j->whole.trend < TREND_MORE)
		return NULL;
	if (j->whole.trend == TREND_LESS)
		return "Less CPU is a gain only if as much work was done. Give the counts of "
		       "requests to tell.";
	return j->mix_moved ? NULL
			    : "No function's share has moved, as when there is just more traffic. "
			      "Compare by share, or give the counts of requests.";
}

int add_conclusion(const struct side sides[SIDES], const struct terms *t, const struct plan *plan,
		   const struct judgement *j, json_t *answer, struct error *err)
{
	json_t *notes = json_array(), *reason = NULL;
	int rc = j->regression ? 0 : why_undecided(sides, t, plan, j, &reason, err);
	bool blames_one = j->pairs->len && ARRAY_AT(j->pairs, struct pair, 0)->regression;

	if (note_on_whole(t, j))
		json_array_append_new(notes, json_string(note_on_whole(t, j)));
	if (j->regression && !blames_one)
		json_array_append_new(notes,
				      json_string("The rise is spread over functions that "
						  "have too few samples each, or no match."));
	note_sides(sides, answer, notes);
	json_object_update_new(answer, json_pack("{ss so* so}", "result",
						 j->regression ? "regression"
						 : reason      ? "too_little_data"
							       : "no_regression",
						 "reason", reason, "notes", notes));
	return rc;
}
