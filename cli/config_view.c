#include "cli/config_view.h"

#include "base/clock.h"
#include "base/fields.h"
#include "cli/table.h"

#define MOST_NAMED 5
#define MOST_HOSTS 50

#define SAY(view, ...) wrap_text((view)->out, (view)->width, 4, __VA_ARGS__)

static char *value_text(const json_t *value)
{
	g_autofree char *items = join_texts(value, SIZE_MAX);

	if (json_is_array(value))
		return g_strconcat("[", items, "]", NULL);
	return g_strdup(json_is_string(value) ? text_of(value) : "(not pushed)");
}

char *config_stage_line(const json_t *version)
{
	const json_t *plan = json_object_get(version, "plan");
	g_autofree char *names = join_texts(json_object_get(version, "canaries"), MOST_NAMED);

	return g_strdup_printf("stage %.0f of %zu, for %s and within %g%%, on %s",
			       number_at(version, "stage"),
			       json_array_size(json_object_get(plan, "stages")),
			       format_duration(number_at(plan, "bake_seconds") * SECOND).text,
			       number_at(plan, "max_overhead_percent"), names);
}

static void render_heading(const json_t *v, const char *state, const struct view *view)
{
	g_autofree char *selector = join_texts(json_object_get(v, "selector"), SIZE_MAX);
	g_autofree char *words = g_strdelimit(g_strdup(state), "_", ' ');

	SAY(view, "Version %.0f, for %s: %s", number_at(v, "version"),
	    *selector ? selector : "all hosts", words);
}

static void render_changes(const json_t *v, const struct view *view)
{
	const json_t *change;
	size_t i;

	json_array_foreach(json_object_get(v, "changes"), i, change) {
		g_autofree char *before = value_text(json_object_get(change, "before"));
		g_autofree char *after = value_text(json_object_get(change, "after"));

		SAY(view, "  %s: %s -> %s", text_at(change, "setting"), before, after);
	}
}

static void render_settings(const json_t *v, const struct view *view)
{
	const char *name;
	json_t *value;

	json_object_foreach(json_object_get(v, "settings"), name, value) {
		g_autofree char *text = value_text(value);

		SAY(view, "  %s: %s", name, text);
	}
}

static void render_hosts(const json_t *hosts, const struct view *view)
{
	const json_t *refusal;
	const char *setting;
	json_t *count;
	size_t i;

	if (number_at(hosts, "selected") == 0) {
		SAY(view,
		    "  ! No host that takes pushes is selected now; any that comes will get it.");
		return;
	}
	SAY(view,
	    "  Hosts: %.0f applied, %.0f refused, %.0f waiting, %.0f silent, of %.0f selected.",
	    number_at(hosts, "applied"), number_at(hosts, "refused"), number_at(hosts, "waiting"),
	    number_at(hosts, "silent"), number_at(hosts, "selected"));
	json_array_foreach(json_object_get(hosts, "refusals"), i, refusal)
		SAY(view, "  ! %s refused it: %s", text_at(refusal, "host"),
		    text_at(refusal, "reason"));
	json_object_foreach(json_object_get(hosts, "overridden"), setting, count)
		SAY(view, "  ! On %.0f of them, the host's own %s stands.",
		    json_number_value(count), setting);
}

static void percent_cell(struct table *t, const json_t *object, const char *key)
{
	if (has_number(object, key))
		table_cell(t, "%s%%", format_number(number_at(object, key)).text);
	else
		table_cell(t, "-");
}

static void render_stages(const json_t *stages, const struct view *view)
{
	static const char *const counts[] = { "cut", "losing", "grown", "restarted", "silent" };
	g_autoptr(Table) t = table_new();
	const json_t *stage;
	size_t i, rows = 0;

	table_column(t, "  stage", COLUMN_TEXT, 0);
	table_column(t, "hosts", COLUMN_NUMBER, 0);
	table_column(t, "before", COLUMN_NUMBER, 3);
	table_column(t, "overhead", COLUMN_NUMBER, 0);
	table_column(t, "busy", COLUMN_NUMBER, 2);
	for (size_t k = 0; k < G_N_ELEMENTS(counts); k++)
		table_column(t, counts[k], COLUMN_NUMBER, 1);
	json_array_foreach(stages, i, stage) {
		for (const char *const *name = (const char *[]){ "canaries", "others", NULL };
		     *name; name++) {
			const json_t *side = json_object_get(stage, *name);

			if (number_at(side, "hosts") == 0)
				continue;
			rows++;
			table_cell(t, "  %.0f, %s", number_at(stage, "stage"), *name);
			table_cell(t, "%.0f", number_at(side, "hosts"));
			percent_cell(t, side, "before_percent");
			percent_cell(t, side, "overhead_percent");
			percent_cell(t, side, "busy_percent");
			for (size_t k = 0; k < G_N_ELEMENTS(counts); k++)
				table_cell(t, "%.0f", number_at(side, counts[k]));
		}
	}
	if (rows)
		table_render(t, view->width, view->out);
}

static void render_fate(const json_t *v, const struct view *view)
{
	const json_t *by = json_object_get(v, "rolled_back_by");
	g_autofree char *stage = config_stage_line(v);

	SAY(view, "  Pushed at %s from %s, with the token %s.", text_at(v, "pushed"),
	    text_at(v, "client"), text_at(v, "token"));
	if (strcmp(text_at(v, "state"), "bursting") == 0)
		SAY(view, "  It ends at %s.", text_at(v, "expires"));
	if (strcmp(text_at(v, "state"), "baking") == 0)
		SAY(view, "  In %s.%s%s", stage, *text_at(v, "reason") ? " So far, " : "",
		    text_at(v, "reason"));
	else if (json_is_object(by))
		SAY(view, "  Rolled back at %s from %s, with the token %s.", text_at(v, "ended"),
		    text_at(by, "client"), text_at(by, "token"));
	else if (*text_at(v, "reason"))
		SAY(view, "  At %s: %s.", text_at(v, "ended"), text_at(v, "reason"));
	if (flag_at(v, "unsaved"))
		SAY(view, "  ! The collector cannot save this yet, and a restart would undo it.");
	if (flag_at(v, "current"))
		render_hosts(json_object_get(v, "hosts"), view);
	render_stages(json_object_get(v, "stages"), view);
}

static void render_version(const json_t *v, const struct view *view)
{
	bool is_replaced = strcmp(text_at(v, "state"), "promoted") == 0 && !flag_at(v, "current");

	render_heading(v, is_replaced ? "promoted, and since replaced" : text_at(v, "state"), view);
	render_changes(v, view);
	render_fate(v, view);
}

void config_render_push(json_t *answer, const struct view *view)
{
	const json_t *v = json_object_get(answer, "version");
	g_autofree char *stage = config_stage_line(v);

	if (!flag_at(answer, "changed")) {
		SAY(view, "Nothing changes: these hosts have been pushed just these settings.");
	} else if (!flag_at(answer, "dry_run")) {
		render_version(v, view);
	} else {
		render_heading(v, "a dry run, and so not stored", view);
		render_changes(v, view);
		SAY(view, "  Hosts selected: %.0f.",
		    number_at(json_object_get(v, "hosts"), "selected"));
		if (has_number(v, "stage"))
			SAY(view, "  It would begin with %s.", stage);
	}
}

static char *notes_of(const json_t *host)
{
	GString *out = g_string_new(flag_at(host, "canary") ? "; a canary" : "");
	const json_t *note;
	size_t i;

	json_array_foreach(json_object_get(host, "refused"), i, note)
		g_string_append_printf(out, "; version %.0f: %s", number_at(note, "version"),
				       text_at(note, "reason"));
	json_array_foreach(json_object_get(host, "overridden"), i, note)
		g_string_append_printf(out, "; its own %s stands", text_at(note, "setting"));
	if (strcmp(text_at(host, "state"), "unsupported") == 0)
		g_string_append(out, "; its agent does not ask for settings");
	return g_string_free(g_string_erase(out, 0, MIN(out->len, 2)), FALSE);
}

void config_render_status(json_t *answer, const struct view *view)
{
	const json_t *current = json_object_get(answer, "current"), *item;
	const json_t *hosts = json_object_get(answer, "hosts");
	size_t i, shown = MIN(json_array_size(hosts), MOST_HOSTS);
	g_autoptr(Table) t = table_new();

	if (json_array_size(current) == 0)
		SAY(view, "No pushed settings are in force; each host runs its own.");
	json_array_foreach(current, i, item) {
		g_string_append(view->out, i ? "\n" : "");
		render_heading(item, text_at(item, "state"), view);
		render_settings(item, view);
		render_fate(item, view);
	}
	table_column(t, "host", COLUMN_TEXT, 0);
	table_column(t, "version", COLUMN_NUMBER, 0);
	table_column(t, "state", COLUMN_TEXT, 0);
	table_column(t, "notes", COLUMN_TEXT, 1);
	for (i = 0; i < shown; i++) {
		const json_t *host = json_array_get(hosts, i);
		g_autofree char *notes = notes_of(host);

		table_cell(t, "%s", text_at(host, "host"));
		table_cell(t, number_at(host, "config_version") ? "%.0f" : "-",
			   number_at(host, "config_version"));
		table_cell(t, "%s", text_at(host, "state"));
		table_cell(t, "%s", notes);
	}
	if (shown)
		table_render(t, view->width, g_string_append_c(view->out, '\n'));
	if (number_at(answer, "total_hosts") > (double)shown)
		SAY(view,
		    "%zu of %.0f hosts, those in trouble first; --format json lists up to --limit.",
		    shown, number_at(answer, "total_hosts"));
}

void config_render_history(json_t *answer, const struct view *view)
{
	const json_t *versions = json_object_get(answer, "versions"), *v;
	size_t i;

	if (json_array_size(versions) == 0)
		SAY(view, "Nothing has been pushed.");
	json_array_foreach(versions, i, v) {
		g_string_append(view->out, i ? "\n" : "");
		render_version(v, view);
	}
}

void config_render_rollback(json_t *answer, const struct view *view)
{
	render_version(json_object_get(answer, "version"), view);
	if (has_number(answer, "restored"))
		SAY(view, "Version %.0f is in force for those hosts.",
		    number_at(answer, "restored"));
}
