#include "cli/host_command.h"

#include <string.h>

#include "base/log.h"
#include "cli/terminal.h"
#include "collector/query/json.h"

static const struct flag format_flags[] = {
	{ "format", 0, "FORMAT", "table, json" },
	{ 0 },
};

static int print(const struct host_command *command, const json_t *answer, bool as_json, int status)
{
	g_autofree char *json = as_json ? json_text(answer, JSON_INDENT(2)) : NULL;
	g_autoptr(GString) out = g_string_new(json);
	struct error err;

	if (!as_json)
		command->render(answer, terminal_width(), out);
	return terminal_print(out, &err) < 0 ? log_fail(&err, STATUS_FAILED) : status;
}

int host_command_run(const struct host_command *command, int argc, char **argv)
{
	g_autofree struct flag *setting_flags = settings_flags(command->audience);
	const struct usage usage = { command->name,
				     "[FLAGS]",
				     command->about,
				     { command->own_flags, setting_flags, format_flags } };
	AUTO_ARGS struct args args = { 0 };
	AUTO_SETTINGS struct settings settings = { 0 };
	g_autoptr(Catalog) catalog = NULL;
	json_auto_t *answer = NULL;
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;

	const char *config = params_get(args.flags, "config");
	bool as_json;

	if (*args.operands)
		return usage_fail(&usage, "unexpected argument '%s'", *args.operands);
	if (terminal_wants_json(args.flags, &as_json, &err) < 0)
		return usage_fail(&usage, "%s", err.text);
	settings_init(&settings);
	if ((config && settings_load(&settings, config, &err) < 0) ||
	    settings_apply_flags(&settings, args.flags, &err) < 0 ||
	    settings_check(&settings, &err) < 0 || catalog_open(&settings, "", &catalog, &err) < 0)
		return log_fail(&err, STATUS_USAGE);
	status = command->examine(catalog, args.flags, &answer);
	return answer ? print(command, answer, as_json, status) : status;
}
