/* saccade config */
#include <stdio.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/infile.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/config_view.h"
#include "cli/terminal.h"
#include "collector/query/json.h"
#include "collector/rollout/order.h"
#include "settings/push.h"

#define LOOK_EVERY_MS 250
/* How long hosts get to answer, without --wait and with it. */
#define BRIEF_NS (5 * SECOND)
#define PATIENT_NS MINUTE
#define OUTAGE_NS (10 * MINUTE)

static const struct flag common_flags[] = {
	{ "format", 0, "FORMAT", "table, json" },
	{ "token-file", 0, "FILE", "send the token in this file; a change needs admin.token" },
	{ "ca-file", 0, "FILE", "trust these certificates for https" },
	{ 0 },
};
static const struct flag wait_flags[] = {
	{ "wait", 0, NULL, "for the verdict: exit with 3 if rolled back, 4 if inconclusive" },
	{ 0 },
};
static const struct flag status_flags[] = {
	{ "limit", 0, "N", "list this many hosts, those in trouble first (1000)" },
	{ 0 },
};
static const struct flag history_flags[] = {
	{ "version", 0, "N", "only this version, with the figures of each stage" },
	{ "limit", 0, "N", "list this many versions, the newest first (50)" },
	{ 0 },
};
static const struct flag rollback_flags[] = {
	{ "version", 0, "N", "the version to take back; by default the newest in force" },
	{ 0 },
};

struct errand {
	struct source collector;
	GArray *params; /* struct param, for the route */
	const char *file;
	bool waits;
};

static int ask_status(const struct errand *e, json_t **answer, struct error *err)
{
	return remote_ask(&e->collector, "config", e->params, answer, err);
}

static int ask_history(const struct errand *e, json_t **answer, struct error *err)
{
	return remote_ask(&e->collector, "config/history", e->params, answer, err);
}

static int ask_rollback(const struct errand *e, json_t **answer, struct error *err)
{
	return remote_post(&e->collector, "config/rollback", e->params, "", 0, answer, err);
}

/* Replaces the answer's version with what has become of it. */
static int look_again(const struct errand *e, json_t *answer, struct error *err)
{
	g_autofree char *number =
		g_strdup_printf("%.0f", number_at(json_object_get(answer, "version"), "version"));
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	json_auto_t *history = NULL;

	g_array_append_vals(params, &(struct param){ "version", number }, 1);

	int rc = remote_ask(&e->collector, "config/history", params, &history, err);

	if (rc == 0)
		json_object_set(answer, "version",
				json_array_get(json_object_get(history, "versions"), 0));
	return rc;
}

static void tell_of_stage(const json_t *version, json_int_t *told)
{
	g_autofree char *stage = config_stage_line(version);

	if (integer_at(version, "stage") != *told)
		log_info("version %.0f: %s", number_at(version, "version"), stage);
	*told = integer_at(version, "stage");
}

static int follow(const struct errand *e, json_t *answer, struct error *err)
{
	int64_t start_ns = monotonic_ns(), baked_ns = start_ns, heard_ns = start_ns;
	json_int_t told = 0;

	for (bool is_out = false;;) {
		g_usleep(LOOK_EVERY_MS * 1000UL);

		int rc = look_again(e, answer, err);
		const json_t *version = json_object_get(answer, "version");
		int64_t now_ns = monotonic_ns();

		if (rc < 0 && (rc != -EIO || !e->waits || now_ns - heard_ns > OUTAGE_NS))
			return error_wrap(err, -EIO,
					  "version %.0f is stored, but its fate is unknown",
					  number_at(version, "version"));
		if (rc < 0 && !is_out)
			log_warn("still waiting: %s", err->text);
		is_out = rc < 0;
		if (is_out)
			continue;
		heard_ns = now_ns;
		if (e->waits && strcmp(text_at(version, "state"), "baking") == 0) {
			tell_of_stage(version, &told);
			baked_ns = now_ns;
		} else if (now_ns - start_ns >= PUSH_ALONE_MS * MS &&
			   (number_at(json_object_get(version, "hosts"), "waiting") == 0 ||
			    now_ns - baked_ns > (e->waits ? PATIENT_NS : BRIEF_NS))) {
			return 0;
		}
	}
}

static int ask_push(const struct errand *e, json_t **answer, struct error *err)
{
	bool is_piped = strcmp(e->file, "-") == 0;
	g_autofree char *name = g_utf8_make_valid(is_piped ? "standard input" : e->file, -1);
	g_autofree char *text = NULL;
	size_t len = 0;

	if (infile_read(is_piped ? "/dev/stdin" : e->file, SETTINGS_MAX_FILE_BYTES, &text, &len,
			err) < 0)
		return -EINVAL;
	g_array_append_vals(e->params, &(struct param){ "name", name }, 1);

	int rc = remote_post(&e->collector, "config/push", e->params, text, len, answer, err);

	return rc == 0 && flag_at(*answer, "changed") && !flag_at(*answer, "dry_run")
		       ? follow(e, *answer, err)
		       : rc;
}

static enum status conclude_push(const json_t *answer)
{
	const json_t *version = json_object_get(answer, "version");
	const json_t *hosts = json_object_get(version, "hosts");

	if (strcmp(text_at(version, "state"), "rolled_back") == 0)
		return STATUS_REGRESSION;
	if (strcmp(text_at(version, "state"), "inconclusive") == 0)
		return STATUS_NO_DATA;
	/* Some hosts may be meant to refuse. */
	return number_at(hosts, "refused") > 0 && number_at(hosts, "applied") == 0 ? STATUS_FAILED
										   : STATUS_DONE;
}

static const struct action {
	const char *name;
	struct usage usage; /* its first table has the route's parameters */
	int (*ask)(const struct errand *e, json_t **answer, struct error *err);
	void (*render)(json_t *answer, const struct view *view);
} actions[] = {
	{ "push",
	  { "saccade config push",
	    "URL FILE --token-file FILE [FLAGS]",
	    "Gives agents the settings in a YAML file, in place of the last that went to the same hosts.",
	    { order_flags, wait_flags, common_flags } },
	  ask_push,
	  config_render_push },
	{ "status",
	  { "saccade config status",
	    "URL [FLAGS]",
	    "Shows the pushed settings in force, and what each host made of them.",
	    { status_flags, common_flags } },
	  ask_status,
	  config_render_status },
	{ "history",
	  { "saccade config history",
	    "URL [FLAGS]",
	    "Lists who pushed what and when, with each verdict and its figures.",
	    { history_flags, common_flags } },
	  ask_history,
	  config_render_history },
	{ "rollback",
	  { "saccade config rollback",
	    "URL --token-file FILE [FLAGS]",
	    "Takes a version back, so that its hosts run what they did before it.",
	    { rollback_flags, common_flags } },
	  ask_rollback,
	  config_render_rollback },
};

static int carry_out(const struct action *action, const struct errand *e, bool as_json)
{
	g_autoptr(GString) out = g_string_new(NULL);
	json_auto_t *answer = NULL;
	struct error err;
	int rc = action->ask(e, &answer, &err);

	if (rc < 0)
		return log_fail(&err, rc == -EINVAL    ? STATUS_USAGE
				      : rc == -ENODATA ? STATUS_NO_DATA
						       : STATUS_FAILED);

	g_autofree char *json = as_json ? json_text(answer, JSON_INDENT(2)) : NULL;

	if (json)
		g_string_append(out, json);
	else
		action->render(answer, &(struct view){ out, terminal_width() });
	if (terminal_print(out, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	return (int)(e->file ? conclude_push(answer) : STATUS_DONE);
}

static int run_action(const struct action *action, int argc, char **argv)
{
	const struct usage *usage = &action->usage;
	AUTO_ARGS struct args args = { 0 };
	int status;

	if (!args_parse(usage, argc, argv, &args, &status))
		return status;

	char **operands = args.operands;
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	struct errand e = { .params = params, .waits = params_get(args.flags, "wait") };
	struct error err;
	bool as_json;

	if (source_read_collector(args.flags, &operands, &e.collector, &err) < 0 ||
	    terminal_wants_json(args.flags, &as_json, &err) < 0)
		return usage_fail(usage, "%s", err.text);
	if (action->ask == ask_push && !(e.file = *operands++))
		return usage_fail(usage, "name the file of settings, or - for standard input");
	if (*operands)
		return usage_fail(usage, "unexpected argument '%s'", *operands);
	ARRAY_EACH(const struct param, p, args.flags) {
		if (flags_include(usage->tables[0], p->name))
			g_array_append_val(params, *p);
	}
	return carry_out(action, &e, as_json);
}

int config_main(int argc, char **argv)
{
	struct subcommand commands[G_N_ELEMENTS(actions) + 1] = { 0 };
	const struct usage usage = {
		"saccade config",
		"ACTION URL [FLAGS]",
		"Pushes settings to the agents, and takes them back. URL is $SACCADE_URL by default.\n"
		"`saccade config ACTION --help` lists an action's flags.",
		.commands = commands,
	};
	AUTO_ARGS struct args args = { 0 };
	int status;

	for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
		if (g_strcmp0(actions[i].name, argv[1]) == 0)
			return run_action(&actions[i], argc - 1, argv + 1);
		commands[i] = (struct subcommand){ actions[i].name, actions[i].usage.about };
	}
	if (!args_parse(&usage, MIN(argc, 2), argv, &args, &status))
		return status;

	g_autofree char *hint = usage_suggest(&usage, argv[1] ? argv[1] : "");

	log_info("write it as: saccade config ACTION URL; %s", hint);
	return STATUS_USAGE;
}
