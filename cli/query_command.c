#include "cli/query_command.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/log.h"
#include "base/outfile.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "collector/query/json.h"
#include "collector/query/query.h"
#include "settings/calibration.h"

static const struct flag symbols_flags[] = {
	{ "symbols", 0, "PATH", "debug files or their folder, for a recording; may be repeated" },
	{ 0 },
};

static void render_json(json_t *answer, const struct view *view)
{
	g_autofree char *text = json_text(answer, JSON_INDENT(2));

	g_string_append(view->out, text);
}

static const struct format json_format = { "json", render_json, NULL };

static const struct format *find_format(const struct query_command *command, const char *name)
{
	for (const struct format *f = command->formats; f->name; f++)
		if (!name || strcmp(f->name, name) == 0)
			return f;
	return g_strcmp0(name, json_format.name) == 0 ? &json_format : NULL;
}

static char **format_names(const struct query_command *command)
{
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	for (const struct format *f = command->formats; f->name; f++)
		g_strv_builder_add(names, f->name);
	g_strv_builder_add(names, json_format.name);
	return g_strv_builder_end(names);
}

static const char *find_source(const struct args *args)
{
	const char *url = g_getenv("SACCADE_URL");

	if (*args->operands)
		return *args->operands;
	if (url && *url)
		return url;
	return g_file_test(DEFAULT_RECORDING, G_FILE_TEST_EXISTS) ? DEFAULT_RECORDING : NULL;
}

static const char *later_recording(const struct args *args)
{
	return *args->operands ? args->operands[1] : NULL;
}

static bool same_file(const char *a, const char *b)
{
	struct stat sa, sb;

	return stat(a, &sa) == 0 && stat(b, &sb) == 0 && sa.st_dev == sb.st_dev &&
	       sa.st_ino == sb.st_ino;
}

static int write_output(const char *path, const GString *text, struct error *err)
{
	g_autoptr(Outfile) file = NULL;

	if (!path)
		return terminal_print(text, err);

	int rc = outfile_open(path, &file, err);
	if (rc == 0)
		rc = outfile_write(file, text->str, text->len, err);
	return rc < 0 ? rc : outfile_publish(file, err);
}

/* NULL if there are none. */
static char **symbol_paths(const struct args *args)
{
	g_autoptr(GStrvBuilder) paths = g_strv_builder_new();

	ARRAY_EACH(const struct param, p, args->flags) {
		if (strcmp(p->name, "symbols") == 0)
			g_strv_builder_add(paths, p->value);
	}
	return params_get(args->flags, "symbols") ? g_strv_builder_end(paths) : NULL;
}

/* A collector opens no file that a question names. */
static int read_calibration(GArray *params, char **text, struct error *err)
{
	const char *path = params_get(params, "calibration");
	json_auto_t *sheet = NULL;

	if (path && calibration_read(path, &sheet, NULL, err) < 0)
		return error_wrap(err, -EINVAL, "calibration");
	*text = json_dumps(sheet, JSON_COMPACT | JSON_REAL_PRECISION(10));
	ARRAY_EACH(struct param, p, params) {
		if (strcmp(p->name, "calibration") == 0)
			p->value = *text;
	}
	return 0;
}

static int ask(const struct query_command *command, const struct format *format,
	       const struct args *args, const char *where, const char *output)
{
	g_auto(GStrv) symbols = symbol_paths(args);
	AUTO_SOURCE struct source source = { where, params_get(args->flags, "token-file"),
					     params_get(args->flags, "ca-file"),
					     (const char *const *)symbols, later_recording(args) };
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree char *calibration = NULL;
	json_auto_t *answer = NULL;
	struct error err;

	ARRAY_EACH(const struct param, p, args->flags) {
		if (flags_include(selection_flags, p->name) ||
		    (command->own_flags && flags_include(command->own_flags, p->name)))
			g_array_append_val(params, *p);
	}
	if (read_calibration(params, &calibration, &err) < 0)
		return log_fail(&err, STATUS_USAGE);
	if (format->prepare)
		format->prepare(params);

	int rc = format->ask ? format->ask(&source, params, &answer, &err)
			     : source_ask(&source, format->query ? format->query : command->name,
					  params, &answer, &err);
	if (rc < 0)
		return log_fail(&err, rc == -EINVAL || rc == -E2BIG ? STATUS_USAGE : STATUS_FAILED);
	if (json_is_string(json_object_get(answer, "detail_since")))
		log_warn("the collector has removed its batches from before %s; of that time, only "
			 "reports without stacks or tasks have data, in whole hours",
			 json_string_value(json_object_get(answer, "detail_since")));
	if (json_is_string(json_object_get(answer, "partial_reason")))
		log_warn("this may lack some data: %s",
			 json_string_value(json_object_get(answer, "partial_reason")));
	format->render(answer, &(struct view){ text, output ? 0 : terminal_width() });
	if (write_output(output, text, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	return (int)(command->conclude ? command->conclude(answer) : STATUS_DONE);
}

static int check_sources(const struct query_command *command, const struct usage *usage,
			 const struct args *args, const char *where)
{
	const char *later = later_recording(args), *output = params_get(args->flags, "output");
	const char *extra = later && command->compares ? args->operands[2] : later;

	if (!where)
		return usage_fail(usage,
				  "name a recording or a collector's URL, or set SACCADE_URL");
	if (extra)
		return usage_fail(usage, "unexpected argument '%s'; name one source%s", extra,
				  command->compares ? ", or two recordings" : "");
	if (later && (source_is_url(where) || source_is_url(later)))
		return usage_fail(usage, "two sources must both be recordings; with a URL, give "
					 "--before and --after, --at, or labels");
	if (params_get(args->flags, "symbols") && source_is_url(where))
		return usage_fail(usage, "--symbols is for a recording; give a collector its debug "
					 "files with: saccade symbols upload URL PATH");
	if (output && (same_file(output, where) || (later && same_file(output, later))))
		return usage_fail(usage, "-o would overwrite the recording %s; name another file",
				  same_file(output, where) ? where : later);
	return STATUS_DONE;
}

void query_limit_rows(GArray *params)
{
	g_array_prepend_vals(params, &(struct param){ "limit", "25" }, 1);
}

int query_command_run(const struct query_command *command, int argc, char **argv)
{
	g_auto(GStrv) formats = format_names(command);
	g_autofree char *format_help = g_strjoinv(", ", formats);
	g_autofree char *name = g_strconcat("saccade ", command->name, NULL);
	g_autofree char *about = g_strconcat(
		command->about,
		"\nSOURCE is a recording or a collector's URL; by default $SACCADE_URL, or else ",
		DEFAULT_RECORDING ".", NULL);
	const struct flag flags[] = {
		{ "format", 0, "FORMAT", format_help },
		{ "output", 'o', "FILE", "write to this file" },
		{ "token-file", 0, "FILE", "send the token in this file" },
		{ "ca-file", 0, "FILE", "trust these certificates for https" },
		{ 0 },
	};
	const struct usage usage = {
		name,
		command->compares ? "(BEFORE AFTER | [SOURCE]) [FLAGS]" : "[SOURCE] [FLAGS]",
		about,
		{ command->own_flags, command->shows_names ? symbols_flags : NULL, selection_flags,
		  flags },
		false
	};
	AUTO_ARGS struct args args = { 0 };
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;

	const char *wanted = params_get(args.flags, "format"),
		   *output = params_get(args.flags, "output");
	const char *where = find_source(&args);
	const struct format *format = find_format(command, wanted);

	if (!format) {
		g_autofree char *hint = text_suggest(wanted, (const char **)formats);

		return usage_fail(&usage, "unknown format '%s'; %s", wanted, hint);
	}
	status = check_sources(command, &usage, &args, where);
	if (status != STATUS_DONE)
		return status;
	if (g_strcmp0(output, "-") == 0)
		output = NULL;
	if (format->is_binary && !output && isatty(STDOUT_FILENO))
		return usage_fail(&usage, "%s is binary; name a file with -o, or use a pipe",
				  format->name);
	return ask(command, format, &args, where, output);
}
