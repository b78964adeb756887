#include "collector/query/query.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "collector/query/answers.h"

const struct flag selection_flags[] = {
	{ "since", 0, "TIME", "from this age (15m), date or RFC 3339 time; 1h for a URL" },
	{ "until", 0, "TIME", "up to this time" },
	{ "service", 0, "NAME", "only this service" },
	{ "host", 0, "NAME", "only this host" },
	{ "label", 0, "K=V", "only where this holds; also K!=V, K=~REGEX; may be repeated" },
	{ 0 },
};

static const struct kind {
	const char *name;
	const struct flag *own_flags;
	int (*answer)(const struct question *q, json_t *answer, struct error *err);
} kinds[] = {
	{ "report", report_flags, answer_report },
	{ "diff", diff_flags, answer_diff },
	{ "flame", flame_flags, answer_flame },
	{ "overhead", overhead_flags, answer_overhead },
	{ "profile", profile_flags, answer_profile },
	{ "timeline", timeline_flags, answer_timeline },
	{ "labels", NULL, answer_labels },
	{ "fleet", NULL, answer_fleet },
};

static const struct kind *find_kind(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (strcmp(kinds[i].name, name) == 0)
			return &kinds[i];
	return NULL;
}

const char **sorted_keys(json_t *object)
{
	const char **keys = g_new0(const char *, json_object_size(object) + 1);
	size_t n = 0;

	for (void *it = json_object_iter(object); it; it = json_object_iter_next(object, it))
		keys[n++] = json_object_iter_key(it);
	qsort(keys, n, sizeof(*keys), text_order);
	return keys;
}

int read_step(const char *text, int64_t *step_ns, struct error *err)
{
	if (parse_duration(text, step_ns, err) < 0)
		return error_wrap(err, -EINVAL, "step");
	return *step_ns < MS ? error_set(err, -EINVAL, "step: the shortest is 1ms") : 0;
}

static int check_params(const struct kind *kind, const GArray *params, struct error *err)
{
	g_autoptr(GPtrArray) known = g_ptr_array_new();

	for (const struct flag *f = selection_flags; f->name; f++)
		g_ptr_array_add(known, (void *)f->name);
	for (const struct flag *f = kind->own_flags; f && f->name; f++)
		g_ptr_array_add(known, (void *)f->name);
	g_ptr_array_add(known, NULL);
	ARRAY_EACH(const struct param, p, params) {
		bool is_filter = strcmp(p->name, "service") == 0 || strcmp(p->name, "host") == 0;

		if (!g_strv_contains((const char **)known->pdata, p->name)) {
			g_autofree char *hint = text_suggest(p->name, (const char **)known->pdata);

			return error_set(err, -EINVAL, "unknown parameter '%s'; %s", p->name, hint);
		}
		if (!g_utf8_validate(p->value, -1, NULL))
			return error_set(err, -EINVAL, "%s: the value is not UTF-8", p->name);
		if (is_filter && strcmp(params_get(params, p->name), p->value) != 0)
			return error_set(err, -EINVAL,
					 "%s is given twice; for several, use the label '%s=~a|b'",
					 p->name, p->name);
	}
	return 0;
}

static int read_param(const struct query *q, const struct param *p, struct selection *s,
		      struct error *err)
{
	if (strcmp(p->name, "since") == 0)
		return parse_time(p->value, q->now_ns, &s->since_ns, err);
	if (strcmp(p->name, "until") == 0)
		return parse_time(p->value, q->now_ns, &s->until_ns, err);
	if (strcmp(p->name, "label") == 0)
		return selection_add(s, p->value, err);
	if (strcmp(p->name, "service") == 0 || strcmp(p->name, "host") == 0)
		selection_add_equal(s, p->name, p->value);
	return 0;
}

static int read_selection(const struct query *q, struct selection *s, struct error *err)
{
	if (q->default_age_ns)
		s->until_ns = q->now_ns;
	ARRAY_EACH(const struct param, p, q->params) {
		if (read_param(q, p, s, err) < 0)
			return error_wrap(err, -EINVAL, "%s", p->name);
	}
	if (q->default_age_ns && !params_get(q->params, "since"))
		s->since_ns = MAX(s->until_ns - q->default_age_ns, 0);
	if (s->since_ns >= s->until_ns)
		return error_set(err, -EINVAL, "since (%s) is not before until (%s); swap them",
				 format_time(s->since_ns).text, format_time(s->until_ns).text);
	return 0;
}

struct extent {
	int64_t start_ns, end_ns;
};

static void widen(void *ctx, const struct run *run)
{
	struct extent *e = ctx;

	*e = (struct extent){ MIN(e->start_ns, run->start_ns), MAX(e->end_ns, run->end_ns) };
}

/* Where the question leaves an end open, the answer says where the data ends. */
static int find_range(struct store *store, const struct query *q, const struct selection *s,
		      struct extent *range, struct error *err)
{
	AUTO_SELECTION struct selection all = { 0 };
	struct extent data = { INT64_MAX, 0 };

	*range = (struct extent){ s->since_ns, s->until_ns };
	if (q->default_age_ns)
		return 0;
	selection_init(&all);

	int rc = store->ops->runs(store, &all, widen, &data, err);
	if (!params_get(q->params, "until"))
		range->end_ns = MAX(data.end_ns, range->start_ns);
	if (!params_get(q->params, "since"))
		range->start_ns = MIN(data.start_ns, range->end_ns);
	return rc;
}

void query_set_range(struct store *store, int64_t since_ns, int64_t until_ns, json_t *answer)
{
	struct store_status status = store->ops->status(store);
	bool is_expired = since_ns < status.detail_since_ns;

	json_object_del(answer, "detail_since");
	json_object_del(answer, "partial_reason");
	json_object_update_new(
		answer, json_pack("{ss ss sb ss* ss*}", "since", format_time(since_ns).text,
				  "until", format_time(until_ns).text, "partial",
				  is_expired || status.lack, "detail_since",
				  is_expired ? format_time(status.detail_since_ns).text : NULL,
				  "partial_reason", status.lack));
}

static int read_calibration(const GArray *params, json_t **sheet, struct error *err)
{
	const char *text = params_get(params, "calibration");

	*sheet = text ? json_loads(text, 0, NULL) : NULL;
	if (!text || json_is_object(json_object_get(*sheet, "means")))
		return 0;
	return error_set(
		err, -EINVAL,
		"calibration: expected JSON like {\"file\": \"NAME\", \"means\": {\"EVENT\": 5.1}}");
}

int query_run(struct store *store, const struct query *q, json_t **out, struct error *err)
{
	const struct kind *kind = find_kind(q->name);
	AUTO_SELECTION struct selection selection = { 0 };
	json_auto_t *calibration = NULL;
	struct extent range = { 0 };

	if (!kind)
		return error_set(err, -EINVAL, "there is no query '%s'", q->name);
	selection_init(&selection);

	int rc = check_params(kind, q->params, err);
	if (rc == 0)
		rc = read_calibration(q->params, &calibration, err);
	if (rc == 0)
		rc = read_selection(q, &selection, err);
	if (rc == 0)
		rc = find_range(store, q, &selection, &range, err);
	if (rc < 0)
		return rc;

	json_auto_t *answer = json_pack("{si}", "schema", QUERY_SCHEMA);

	query_set_range(store, range.start_ns, range.end_ns, answer);
	rc = kind->answer(&(struct question){ store, &selection, q->params, q->indexes, q->now_ns,
					      q->default_age_ns != 0, q->later_store,
					      range.start_ns, range.end_ns, calibration },
			  answer, err);
	if (rc < 0)
		return rc;

	/* The store may have had to turn to a copy that is behind. */
	const char *lack = store->ops->status(store).lack;

	if (lack)
		json_object_update_new(
			answer, json_pack("{sb ss}", "partial", true, "partial_reason", lack));
	*out = json_incref(answer);
	return 0;
}
