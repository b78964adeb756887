/* The answers about pushed settings, for a terminal. */
#pragma once

#include "cli/query_command.h"

void config_render_push(json_t *answer, const struct view *view);
void config_render_status(json_t *answer, const struct view *view);
void config_render_history(json_t *answer, const struct view *view);
void config_render_rollback(json_t *answer, const struct view *view);
/* A new text that says where a baking version is. */
char *config_stage_line(const json_t *version);
