/* saccade: records profiles, and reads them from files and collectors. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "collector/names/reader.h"

static const struct command {
	const char *name, *about;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "record", "profile a command, a process or this host into a file", record_main },
	{ "report", "show where CPU time went, and each function's metrics", report_main },
	{ "diff", "say which functions cost more than before, and why", diff_main },
	{ "top", "watch the busiest functions of this host or a fleet", top_main },
	{ "stat", "count events exactly, for a command, a process, cgroups or this host",
	  stat_main },
	{ "calibrate", "measure retirement latencies into a file", calibrate_main },
	{ "overhead", "show what profiling cost", overhead_main },
	{ "labels", "list the labels and their values", labels_main },
	{ "fleet", "list the hosts that report to a collector", fleet_main },
	{ "config", "push settings to the agents, through canaries, and take them back",
	  config_main },
	{ "symbols", "upload debug files, to name the functions of stripped programs",
	  symbols_main },
	{ "metrics", "list the metrics, and say which work on this host", metrics_main },
	{ "doctor", "say what this host can measure, and how to get the rest", doctor_main },
};

static void print_help(FILE *to)
{
	fputs("Usage: saccade COMMAND [FLAGS]\n\n", to);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(to, "  %-10s %s\n", commands[i].name, commands[i].about);
	fputs("\nsaccade COMMAND --help lists a command's flags.\n", to);
}

static int run(int argc, char **argv)
{
	const char *names[G_N_ELEMENTS(commands) + 1] = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (strcmp(commands[i].name, *argv) == 0)
			return commands[i].run(argc, argv);
		names[i] = commands[i].name;
	}

	g_autofree char *hint = text_suggest(*argv, names);
	log_info("unknown %s '%s'; %s", **argv == '-' ? "flag" : "command", *argv, hint);
	return STATUS_USAGE;
}

int main(int argc, char **argv)
{
	reader_run_if_child(argc, argv);
	if (argc < 2) {
		print_help(stderr);
		return STATUS_USAGE;
	}
	if (strcmp(argv[1], "help") == 0 && argc > 2)
		return run(2, (char *[]){ argv[2], "--help", NULL });
	if (g_strv_contains((const char *[]){ "help", "--help", "-h", NULL }, argv[1]))
		print_help(stdout);
	else if (strcmp(argv[1], "--version") == 0)
		puts("saccade " SACCADE_VERSION);
	else
		return run(argc - 1, argv + 1);
	return STATUS_DONE;
}
