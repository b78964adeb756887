#include "cli/fleet_notes.h"

#include <math.h>

#include "base/clock.h"
#include "base/fields.h"
#include "cli/table.h"

#define MOST_NAMED 10

char *fleet_shed_list(const json_t *host)
{
	return join_texts(json_object_get(host, "shed"), SIZE_MAX);
}

char *fleet_drop_list(const json_t *host)
{
	GString *list = g_string_new(NULL);
	const char *reason;
	json_t *count;

	json_object_foreach(json_object_get(host, "drops"), reason, count)
		g_string_append_printf(list, "%s%.0f %s", list->len ? ", " : "",
				       json_number_value(count), reason);
	return g_string_free(list, FALSE);
}

/* Each of these gives what follows the host's name, or NULL. */

static char *of_silence(const json_t *host)
{
	return json_is_true(json_object_get(host, "silent"))
		       ? g_strconcat("has been silent since ", text_at(host, "silent_since"), NULL)
		       : NULL;
}

static char *of_clock(const json_t *host)
{
	double seconds = number_at(host, "clock_skew_seconds");

	if (!json_is_true(json_object_get(host, "skewed")))
		return NULL;
	return g_strdup_printf(
		"has a skewed clock, %s %s the collector's; its data is at its own times",
		format_duration(round(fabs(seconds)) * SECOND).text,
		seconds > 0 ? "ahead of" : "behind");
}

static char *of_drops(const json_t *host)
{
	g_autofree char *drops = fleet_drop_list(host);

	return *drops ? g_strconcat("has dropped batches: ", drops, NULL) : NULL;
}

static char *of_gaps(const json_t *host)
{
	const json_t *gaps = json_object_get(host, "gaps"), *newest = json_array_get(gaps, 0);
	double waiting = number_at(host, "batches_waiting"), missing = number_at(newest, "batches");

	if (!newest)
		return NULL;

	GString *text = g_string_new(NULL);
	g_string_printf(text, "has %s of %.0f batch%s before %s",
			json_array_size(gaps) > 1 ? "gaps, the newest" : "a gap", missing,
			missing == 1 ? "" : "es", text_at(newest, "until"));
	if (waiting > 0)
		g_string_append_printf(text, ", and %.0f still to send", waiting);
	return g_string_free(text, FALSE);
}

static char *of_shedding(const json_t *host)
{
	g_autofree char *features = fleet_shed_list(host);

	return *features ? g_strdup_printf("has shed %s to keep to a ceiling", features) : NULL;
}

static char *of_budget(const json_t *host)
{
	return flag_at(host, "over_budget") ? g_strdup("has cost more than its budget") : NULL;
}

static const struct topic {
	char *(*say)(const json_t *host);
	const char *of_many;
} topics[] = {
	{ of_silence, "are silent" },         { of_clock, "have skewed clocks" },
	{ of_drops, "have dropped batches" }, { of_gaps, "have gaps" },
	{ of_shedding, "are shedding" },      { of_budget, "are over their budgets" },
};

static void render_topic(const struct topic *topic, const json_t *hosts, GString *out, size_t width)
{
	const json_t *host;
	size_t i, count = 0;

	json_array_foreach(hosts, i, host) {
		g_autofree char *text = topic->say(host);

		if (text && ++count <= MOST_NAMED)
			wrap_text(out, width, 2, "! %s %s.", text_at(host, "host"), text);
	}
	if (count > MOST_NAMED)
		wrap_text(out, width, 2, "! %zu hosts in all %s.", count, topic->of_many);
}

static void render_upgrades(const json_t *upgrades, GString *out, size_t width)
{
	const json_t *u;
	size_t i;

	json_array_foreach(upgrades, i, u) {
		if (flag_at(u, "costlier"))
			wrap_text(
				out, width, 2,
				"! Agent %s costs %.2g times what %s did, on the %.0f that ran both.",
				text_at(u, "version"), number_at(u, "cost_ratio"),
				text_at(u, "previous"), number_at(u, "compared"));
	}
}

void fleet_render_notes(const json_t *answer, const struct view *view)
{
	json_auto_t *hosts = json_array();
	g_autoptr(GString) notes = g_string_new(NULL);

	json_array_extend(hosts, json_object_get(answer, "hosts"));
	json_array_extend(hosts, json_object_get(answer, "other_hosts"));
	for (size_t i = 0; i < G_N_ELEMENTS(topics); i++)
		render_topic(&topics[i], hosts, notes, view->width);
	render_upgrades(json_object_get(answer, "agent_upgrades"), notes, view->width);
	if (notes->len)
		g_string_append_printf(view->out, "%s%s", view->out->len ? "\n" : "", notes->str);
}
