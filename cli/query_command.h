/* What every command that asks a question shares: its source, its formats and its output. */
#pragma once

#include <jansson.h>

#include "cli/source.h"

struct view {
	GString *out;
	size_t width; /* of the terminal; 0 if lines may be any length */
};

struct format {
	const char *name;
	void (*render)(json_t *answer, const struct view *view);
	/* Changes the question (struct param) to suit the format. May be NULL. */
	void (*prepare)(GArray *params);
	const char *query; /* if it is not the command's own */
	bool is_binary;
	/* In place of one query, for a format that needs several. May be NULL. */
	int (*ask)(struct source *s, const GArray *params, json_t **answer, struct error *err);
};

struct query_command {
	const char *name, *about;
	const struct flag *own_flags;                  /* or NULL */
	struct format formats[6];                      /* the default first; json is added */
	bool shows_names;                              /* and so takes --symbols */
	bool compares;                                 /* and so takes a second recording */
	enum status (*conclude)(const json_t *answer); /* may be NULL */
};

/* A format's `prepare` for tables. */
void query_limit_rows(GArray *params);
int query_command_run(const struct query_command *command, int argc, char **argv);
