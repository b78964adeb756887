/* saccade: records profiles, and reads them from files and collectors. */
#include <stdio.h>
#include <string.h>

#include "base/flags.h"
#include "base/log.h"
#include "cli/commands.h"
#include "collector/names/reader.h"

static const struct subcommand commands[] = {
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
	{ 0 },
};

static const struct usage usage = {
	"saccade",
	"COMMAND [FLAGS]",
	"Shows where CPU time goes and why, on this host or in a fleet.\n"
	"`saccade COMMAND --help` lists a command's flags.",
	.commands = commands,
};

static int run(int argc, char **argv)
{
	const struct subcommand *command = usage_command(&usage, *argv);

	if (command)
		return command->run(argc, argv);

	g_autofree char *hint = usage_suggest(&usage, *argv);

	log_info("unknown %s '%s'; %s", **argv == '-' ? "flag" : "command", *argv, hint);
	return STATUS_USAGE;
}

int main(int argc, char **argv)
{
	reader_run_if_child(argc, argv);
	if (argc < 2) {
		usage_print(&usage, stderr);
		return STATUS_USAGE;
	}
	if (strcmp(argv[1], "help") == 0 && argc > 2)
		return run(2, (char *[]){ argv[2], "--help", NULL });
	if (g_strv_contains((const char *[]){ "help", "--help", "-h", NULL }, argv[1]))
		usage_print(&usage, stdout);
	else if (strcmp(argv[1], "--version") == 0)
		puts("saccade " SACCADE_VERSION);
	else
		return run(argc - 1, argv + 1);
	return STATUS_DONE;
}
