/* A report as one file: the dashboard's page, with the answers that it would ask for. */
#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "cli/report.h"
#include "collector/query/json.h"
#include "collector/query/query.h"
#include "collector/web/page.h"

#define TREND_ROWS "40"

static const struct saved {
	const char *name, *query;
	const char *takes[10]; /* of the report's own flags */
	struct param adds;
} all_saved[] = {
	{ "timeline", "timeline", { "step" } },
	{ "report",
	  "report",
	  { "by", "sort", "limit", "function", "inclusive", "focus", "weight", "estimator",
	    "calibration" } },
	{ "trend",
	  "report",
	  { "by", "function", "inclusive", "focus", "estimator" },
	  { "limit", TREND_ROWS } },
	{ "services", "report", { "calibration" }, { "by", "service" } },
	{ "flame", "flame", { "focus" }, { "metric", "*" } },
	{ "fleet", "fleet" },
	{ "overhead", "overhead" },
};

static void add(GArray *params, const char *name, const char *value)
{
	g_array_append_vals(params, &(struct param){ name, value }, 1);
}

static int ask(struct source *s, const struct saved *saved, const GArray *given, json_t *answers,
	       struct error *err)
{
	const json_t *timeline = json_object_get(answers, "timeline");
	g_autofree char *step = g_strdup_printf("%.0fus", number_at(timeline, "step_ns") / 1e3);
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	json_t *answer = NULL;

	ARRAY_EACH(const struct param, p, given) {
		if (flags_include(selection_flags, p->name) ||
		    g_strv_contains(saved->takes, p->name))
			g_array_append_val(params, *p);
	}
	if (saved->adds.name)
		g_array_append_val(params, saved->adds);
	if (strcmp(saved->name, "trend") == 0)
		add(params, "step", step);
	/* An age would mean another time to each question. */
	if (timeline && source_is_url(s->where)) {
		add(params, "since", text_at(timeline, "since"));
		add(params, "until", text_at(timeline, "until"));
	}

	int rc = source_ask(s, saved->query, params, &answer, err);

	json_object_set_new(answers, saved->name, answer);
	return rc;
}

int report_ask_for_page(struct source *s, const GArray *params, json_t **answers, struct error *err)
{
	json_t *selection = json_array();
	int rc = 0;

	*answers = json_pack("{so}", "selection", selection);
	for (size_t i = 0; rc == 0 && i < G_N_ELEMENTS(all_saved); i++)
		rc = ask(s, &all_saved[i], params, *answers, err);
	ARRAY_EACH(const struct param, p, params) {
		if (strcmp(p->name, "calibration") != 0)
			json_array_append_new(
				selection,
				json_sprintf("--%s%s%s", p->name, *p->value ? " " : "", p->value));
	}
	json_object_set(*answers, "detail_since",
			json_object_get(json_object_get(*answers, "report"), "detail_since"));
	json_object_set(*answers, "partial_reason",
			json_object_get(json_object_get(*answers, "report"), "partial_reason"));
	return rc;
}

void report_render_html(json_t *answers, const struct view *view)
{
	const char *mark = strstr(web_page, WEB_DATA_MARK);
	g_autofree char *json = json_text(answers, JSON_COMPACT);
	/* It can only be in a string, and could end the element. g_string_replace() is quadratic.
	 */
	g_auto(GStrv) parts = g_strsplit(json, "<", -1);
	g_autofree char *safe = g_strjoinv("\\u003c", parts);

	report_is_empty(json_object_get(answers, "report"));
	g_string_append_len(view->out, web_page, mark - web_page);
	g_string_append_printf(view->out,
			       "<meta http-equiv=\"Content-Security-Policy\" content=\"%s\">\n"
			       "<script type=\"application/json\" id=\"answers\">%s</script>%s",
			       web_file_policy, safe, mark + strlen(WEB_DATA_MARK));
}
