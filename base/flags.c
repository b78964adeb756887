#include "base/flags.h"

#include <getopt.h>
#include <jansson.h>
#include <string.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

/* getopt's code for the flag at index i, where it has no letter. */
#define FIRST_LONG 256

static const struct flag common[] = {
	{ "help", 'h', NULL, "show this help" },
	{ "version", 0, NULL, "show the version" },
};

/* A command may give one of the common names a meaning of its own. */
static bool has_own(const struct usage *usage, const char *name)
{
	for (size_t t = 0; t < G_N_ELEMENTS(usage->tables); t++)
		if (usage->tables[t] && flags_include(usage->tables[t], name))
			return true;
	return false;
}

static GArray *all_flags(const struct usage *usage)
{
	GArray *flags = ARRAY_OF(struct flag);

	for (size_t t = 0; t < G_N_ELEMENTS(usage->tables); t++)
		for (const struct flag *f = usage->tables[t]; f && f->name; f++)
			g_array_append_val(flags, *f);
	for (size_t i = 0; i < G_N_ELEMENTS(common); i++)
		if (!has_own(usage, common[i].name))
			g_array_append_val(flags, common[i]);
	return flags;
}

static void print_text(const struct usage *usage, const GArray *flags, FILE *to)
{
	fprintf(to, "Usage: %s %s\n\n%s\n\n", usage->command, usage->synopsis, usage->about);
	for (const struct subcommand *c = usage->commands; c && c->name; c++)
		fprintf(to, "  %-10s %s\n%s", c->name, c->about, c[1].name ? "" : "\n");
	ARRAY_EACH(const struct flag, f, flags) {
		g_autofree char *form = g_strconcat("--", f->name, " ", f->value, NULL);

		if (f->letter)
			fprintf(to, "  -%c, %-20s %s\n", f->letter, form, f->help);
		else
			fprintf(to, "      %-20s %s\n", form, f->help);
	}
}

static void print_json(const struct usage *usage, const GArray *flags, FILE *to)
{
	json_t *commands = json_object(), *list = json_array();

	for (const struct subcommand *c = usage->commands; c && c->name; c++)
		json_object_set_new(commands, c->name, json_string(c->about));
	ARRAY_EACH(const struct flag, f, flags)
		json_array_append_new(list, json_pack("{ss ss# ss ss}", "name", f->name, "letter",
						      &f->letter, f->letter != 0, "value",
						      f->value ? f->value : "", "help", f->help));

	json_auto_t *all = json_pack("{ss ss ss so so}", "version", SACCADE_VERSION, "synopsis",
				     usage->synopsis, "about", usage->about, "commands", commands,
				     "flags", list);

	json_dumpf(all, to, JSON_INDENT(1));
}

void usage_print(const struct usage *usage, FILE *to)
{
	g_autoptr(GArray) flags = all_flags(usage);

	(g_strcmp0(g_getenv("SACCADE_HELP"), "json") == 0 ? print_json : print_text)(usage, flags,
										     to);
}

const struct subcommand *usage_command(const struct usage *usage, const char *name)
{
	for (const struct subcommand *c = usage->commands; c && c->name; c++)
		if (g_strcmp0(c->name, name) == 0)
			return c;
	return NULL;
}

char *usage_suggest(const struct usage *usage, const char *typed)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (const struct subcommand *c = usage->commands; c->name; c++)
		g_ptr_array_add(names, (char *)c->name);
	g_ptr_array_add(names, NULL);
	return text_suggest(typed, (const char *const *)names->pdata);
}

int usage_fail(const struct usage *usage, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);
	log_info("%s (see %s --help)", text, usage->command);
	return STATUS_USAGE;
}

static int unknown_flag(const struct usage *usage, const GArray *flags, const char *typed)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *name = g_strndup(typed, strcspn(typed, "="));

	if (optopt)
		return usage_fail(usage, "unknown flag -%c", optopt);
	ARRAY_EACH(const struct flag, f, flags)
		g_ptr_array_add(names, g_strconcat("--", f->name, NULL));
	g_ptr_array_add(names, NULL);
	g_autofree char *hint = text_suggest(name, (const char *const *)names->pdata);
	return usage_fail(usage, "unknown flag %s; %s", name, hint);
}

static int code_of(const GArray *flags, guint i)
{
	char letter = ARRAY_AT(flags, struct flag, i)->letter;

	return letter ? letter : FIRST_LONG + (int)i;
}

static const struct flag *flag_with_code(const GArray *flags, int code)
{
	for (guint i = 0; i < flags->len; i++)
		if (code_of(flags, i) == code)
			return ARRAY_AT(flags, struct flag, i);
	return NULL;
}

static int scan(const struct usage *usage, const GArray *flags, int argc, char **argv, GArray *out)
{
	g_autofree struct option *longs = g_new0(struct option, flags->len + 1);
	g_autoptr(GString) letters = g_string_new(usage->wraps_command ? "+:" : ":");
	int code;

	for (guint i = 0; i < flags->len; i++) {
		const struct flag *f = ARRAY_AT(flags, struct flag, i);

		longs[i] = (struct option){ f->name, f->value != NULL, NULL, code_of(flags, i) };
		if (f->letter)
			g_string_append_printf(letters, "%c%s", f->letter, f->value ? ":" : "");
	}
	optind = 0;
	while ((code = getopt_long(argc, argv, letters->str, longs, NULL)) != -1) {
		bool wrong = code == '?' || code == ':';
		const struct flag *f = flag_with_code(flags, wrong ? optopt : code);

		if (!f)
			return unknown_flag(usage, flags, argv[optind - 1]);
		if (wrong)
			return usage_fail(usage, "--%s %s value", f->name,
					  f->value ? "needs a" : "takes no");
		g_array_append_vals(out, &(struct param){ f->name, f->value ? optarg : "" }, 1);
	}
	return STATUS_DONE;
}

bool args_parse(const struct usage *usage, int argc, char **argv, struct args *out, int *status)
{
	g_autoptr(GArray) flags = all_flags(usage);

	out->flags = ARRAY_OF(struct param);
	*status = scan(usage, flags, argc, argv, out->flags);
	out->operands = argv + optind;
	if (*status != STATUS_DONE)
		return false;
	if (params_get(out->flags, "help"))
		usage_print(usage, stdout);
	else if (params_get(out->flags, "version") && !has_own(usage, "version"))
		printf("%s %s\n", program_invocation_short_name, SACCADE_VERSION);
	else
		return true;
	return false;
}

void args_clear(struct args *args)
{
	if (args->flags)
		g_array_unref(args->flags);
	args->flags = NULL;
}

const char *params_get(const GArray *params, const char *name)
{
	const char *value = NULL;

	ARRAY_EACH(const struct param, p, params) {
		if (strcmp(p->name, name) == 0)
			value = p->value;
	}
	return value;
}

int params_integer(const GArray *params, const char *prefix, const char *name, int64_t least,
		   int64_t most, int64_t *out, struct error *err)
{
	const char *text = params_get(params, name);

	return text && parse_integer(text, least, most, out, err) < 0
		       ? error_wrap(err, -EINVAL, "%s%s", prefix, name)
		       : 0;
}

bool flags_include(const struct flag *table, const char *name)
{
	for (; table->name; table++)
		if (strcmp(table->name, name) == 0)
			return true;
	return false;
}
