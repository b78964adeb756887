/* The lines of `stat`, in its three formats. */
#pragma once

#include <jansson.h>

#include "cli/query_command.h"

struct stat_format {
	const char *name;
	void (*begin)(GString *out); /* may be NULL */
	void (*render)(json_t *line, const struct view *view);
	bool sums_up; /* after the intervals, with a line that has "whole" */
};

extern const struct stat_format
	stat_formats[]; /* the first is the default; ends with a NULL name */
