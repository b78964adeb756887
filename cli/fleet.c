/* saccade fleet */
#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/csv.h"
#include "cli/fleet_notes.h"
#include "cli/query_command.h"
#include "cli/table.h"

static bool is_shedding(const json_t *host)
{
	return json_array_size(json_object_get(host, "shed")) > 0;
}

static void add_host(struct table *t, const json_t *host)
{
	double rate = number_at(host, "rate"), effective = number_at(host, "effective_rate");
	const json_t *budget = json_object_get(host, "budget");
	struct error unused;
	int64_t seen_ns;

	table_cell(t, "%s", text_at(host, "host"));
	table_cell(t, "%s", text_at(host, "engine"));
	if (flag_at(host, "paused"))
		table_cell(t, "paused");
	else if (effective == rate)
		table_cell(t, "%g", rate);
	else
		table_cell(t, "%g of %g", effective, rate);
	table_cell(t, "%s", format_duration(number_at(host, "window_ns")).text);
	table_cell(t, "%s%.3f%%", is_shedding(host) || flag_at(host, "over_budget") ? "! " : "",
		   number_at(host, "overhead_percent"));
	if (has_number(budget, "percent"))
		table_cell(t, "%.3g%%", number_at(budget, "percent"));
	else
		table_cell(t, "-");
	table_cell(t, "%s", bytes_at(json_object_get(host, "memory"), "resident_bytes").text);
	table_cell(t, "%.0f", number_at(host, "batches"));
	table_cell(t, "%.0f", number_at(host, "batches_lost"));
	if (parse_time(text_at(host, "last_seen"), 0, &seen_ns, &unused) == 0 &&
	    seen_ns <= unix_ns())
		table_cell(t, "%s ago", format_duration((double)(unix_ns() - seen_ns)).text);
	else
		table_cell(t, "%s", text_at(host, "last_seen"));
	table_cell(t, "%s", text_at(host, "cpu_model"));
}

static void render_cross_checks(json_t *answer, const struct view *view)
{
	const json_t *models = json_object_get(answer, "cross_checks"), *model, *d;
	size_t i, j;

	if (*text_at(answer, "cross_checks_reason"))
		wrap_text(view->out, view->width, 2, "No cross-check: %s.",
			  text_at(answer, "cross_checks_reason"));
	if (json_array_size(models) == 0)
		return;
	g_string_append_c(view->out, '\n');
	wrap_text(view->out, view->width, 2,
		  "Functions' figures that both windows and event samples give:");
	json_array_foreach(models, i, model) {
		g_autofree char *part =
			g_strdup_printf(", on %.0f of its hosts since %s",
					number_at(model, "hosts"), text_at(model, "since"));

		wrap_text(view->out, view->width, 2, "%s: %.0f of %.0f disagree%s.",
			  *text_at(model, "cpu_model") ? text_at(model, "cpu_model")
						       : "Unknown CPUs",
			  number_at(model, "disagreed"), number_at(model, "compared"),
			  *text_at(model, "since") ? part : "");
		json_array_foreach(json_object_get(model, "disagreements"), j, d)
			wrap_text(view->out, view->width, 2,
				  "- %s of %s: %s by windows, %s by events.", text_at(d, "metric"),
				  text_at(d, "function"),
				  format_number(number_at(d, "windows")).text,
				  format_number(number_at(d, "events")).text);
	}
}

static void render_table(json_t *answer, const struct view *view)
{
	const json_t *hosts = json_object_get(answer, "hosts"), *host;
	g_autoptr(Table) t = table_new();
	size_t i;

	if (json_array_size(hosts) == 0) {
		log_info("no host has reported from %s to %s", text_at(answer, "since"),
			 text_at(answer, "until"));
		fleet_render_notes(answer, view);
		return;
	}
	table_column(t, "host", COLUMN_TEXT, 0);
	table_column(t, "engine", COLUMN_TEXT, 3);
	table_column(t, "rate", COLUMN_NUMBER, 5);
	table_column(t, "window", COLUMN_NUMBER, 2);
	table_column(t, "overhead", COLUMN_NUMBER, 0);
	table_column(t, "budget", COLUMN_NUMBER, 3);
	table_column(t, "resident", COLUMN_NUMBER, 2);
	table_column(t, "batches", COLUMN_NUMBER, 4);
	table_column(t, "lost", COLUMN_NUMBER, 0);
	table_column(t, "last seen", COLUMN_NUMBER, 0);
	table_column(t, "cpu_model", COLUMN_TEXT, 1);
	json_array_foreach(hosts, i, host)
		add_host(t, host);
	table_render(t, view->width, view->out);
	fleet_render_notes(answer, view);
	render_cross_checks(answer, view);
}

static void render_csv(json_t *answer, const struct view *view)
{
	json_t *hosts = json_object_get(answer, "hosts"), *host;
	size_t i;

	json_array_foreach(hosts, i, host) {
		g_autofree char *features = fleet_shed_list(host), *drops = fleet_drop_list(host);

		json_object_set_new(host, "shed", json_string(features));
		json_object_set_new(host, "drops", json_string(drops));
		json_object_set(host, "budget_percent",
				json_object_get(json_object_get(host, "budget"), "percent"));
		json_object_update_missing(host, json_object_get(host, "memory"));
	}
	csv_objects(view->out, hosts,
		    (const char *[]){ "host",
				      "engine",
				      "rate",
				      "effective_rate",
				      "config_version",
				      "window_ns",
				      "overhead_percent",
				      "batches",
				      "batches_lost",
				      "last_seen",
				      "cpu_model",
				      "agent_version",
				      "event_rate",
				      "budget_percent",
				      "shed",
				      "resident_bytes",
				      "peak_bytes",
				      "bpf_bytes",
				      "limit_bytes",
				      "batches_waiting",
				      "drops",
				      "silent",
				      "silent_since",
				      "clock_skew_seconds",
				      "over_budget",
				      "paused",
				      NULL });
}

int fleet_main(int argc, char **argv)
{
	static const struct query_command command = {
		"fleet",
		"Lists the hosts that have sent batches, how they sample, what they lost, and which are silent.",
		NULL,
		{ { "table", render_table, NULL }, { "csv", render_csv, NULL } },
	};

	return query_command_run(&command, argc, argv);
}
