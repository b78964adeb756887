/* Command lines, from one table that also makes --help, the man pages and the completions. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

struct flag {
	const char *name;
	char letter;       /* or 0 */
	const char *value; /* how --help names it; NULL for a switch */
	const char *help;
};

struct subcommand {
	const char *name, *about;
	/* Takes the arguments from its name on, and returns the exit status. */
	int (*run)(int argc, char **argv);
};

struct usage {
	const char *command; /* as typed: "saccade report" */
	const char *synopsis;
	const char *about;
	const struct flag *tables[6];      /* each ends with a NULL name */
	bool wraps_command;                /* flags end at the first operand */
	const struct subcommand *commands; /* ends with a NULL name; or NULL */
};

/* A name with a value: a flag as given, or a query's parameter. Both are borrowed. */
struct param {
	const char *name;
	const char *value;
};

struct args {
	GArray *flags;   /* struct param, in order; a switch has the value "" */
	char **operands; /* the rest of argv */
};

/* Returns false if the program should end with *status: after --help, or a logged mistake. */
bool args_parse(const struct usage *usage, int argc, char **argv, struct args *out, int *status);
void args_clear(struct args *args);
#define AUTO_ARGS __attribute__((cleanup(args_clear)))

/* The last value of name in an array of struct param, or NULL. */
const char *params_get(const GArray *params, const char *name);
/* Leaves *out alone if there is no such parameter. Fails with -EINVAL, and names it after prefix.
 */
int params_integer(const GArray *params, const char *prefix, const char *name, int64_t least,
		   int64_t most, int64_t *out, struct error *err);
bool flags_include(const struct flag *table, const char *name);
/* As text, or as JSON with SACCADE_HELP=json. */
void usage_print(const struct usage *usage, FILE *to);
/* The subcommand of that name, which may be NULL; or NULL. */
const struct subcommand *usage_command(const struct usage *usage, const char *name);
/* A new text with the subcommands that may have been meant. */
char *usage_suggest(const struct usage *usage, const char *typed);
/* Logs a mistake, with where to find help, and returns STATUS_USAGE. */
int usage_fail(const struct usage *usage, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
