/* saccade-agent: profiles this host, and sends the batches to a collector. */
#include <stdio.h>
#include <string.h>

#include "agent/config.h"
#include "agent/daemon.h"
#include "agent/push/tuner.h"
#include "base/array.h"
#include "base/log.h"
#include "base/mask.h"

static const struct flag own_flags[] = {
	{ "config", 0, "FILE", "read settings from this YAML file, again on SIGHUP; flags win" },
	{ "print-config", 0, NULL, "show each setting and where it comes from, and exit" },
	{ "check-config", 0, NULL, "check the settings and the files that they name, and exit" },
	{ 0 },
};

static void warn_of_lost_collectors(const GArray *flags)
{
	ARRAY_EACH(const struct param, p, flags) {
		if (strcmp(p->name, "collector") == 0 &&
		    strcmp(p->value, params_get(flags, p->name)) != 0) {
			log_warn("only the last --collector counts; to use several, write URL,URL");
			return;
		}
	}
}

/* Anyone can read a command line. Returns whether it had the collector's password. */
static bool hide_password(char **argv, const char *url)
{
	bool found = false;

	for (char **word = argv + 1; *word && strchr(url, '@'); word++) {
		if (g_str_has_suffix(*word, url)) {
			mask_passwords(*word);
			found = true;
		}
	}
	return found;
}

static int print_config(const struct settings *s)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct error err;

	if (tuner_print(s, text, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	return fputs(text->str, stdout) < 0 || fflush(stdout) ? STATUS_FAILED : STATUS_DONE;
}

static int check_config(const struct settings *s)
{
	g_autoptr(Destination) to = NULL;
	struct error err;

	return config_destination(s, &to, &err) < 0 ? log_fail(&err, STATUS_FAILED) : STATUS_DONE;
}

int main(int argc, char **argv)
{
	g_autofree struct flag *setting_flags = settings_flags(FOR_AGENT);
	const struct usage usage = {
		"saccade-agent",
		"--collector URL [FLAGS]",
		"Profiles every CPU of this host, 19 times a second, and sends a batch every 10s.",
		{ own_flags, setting_flags },
		false,
	};
	/* A reload reads the flags again, after a password among them has been hidden. */
	g_auto(GStrv) words = g_strdupv(argv);
	AUTO_ARGS struct args args = { 0 };
	AUTO_SETTINGS struct settings settings = { 0 };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, words, &args, &status))
		return status;
	if (*args.operands)
		return usage_fail(&usage, "unexpected argument '%s'", *args.operands);
	if (config_read(args.flags, &settings, &err) < 0)
		return log_fail(&err, STATUS_USAGE);
	if (params_get(args.flags, "print-config"))
		return print_config(&settings);
	if (params_get(args.flags, "check-config"))
		return check_config(&settings);
	warn_of_lost_collectors(args.flags);
	if (hide_password(argv, settings.collector))
		log_warn("the process list briefly showed the URL's password; use --config");
	return daemon_run(args.flags, &settings, &err) < 0 ? log_fail(&err, STATUS_FAILED)
							   : STATUS_DONE;
}
