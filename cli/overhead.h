/* What the parts of `saccade overhead` share. */
#pragma once

#include "cli/query_command.h"

/* The answer's groups, one line each, with a column for each kind. Nothing if it has none. */
void overhead_render_groups(const json_t *answer, const struct view *view);
/* A new NULL-terminated array of its keys that are labels. It borrows them. */
const char **overhead_labels(const json_t *answer);
