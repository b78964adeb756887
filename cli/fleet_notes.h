/* What `fleet` says under its table about single hosts. */
#pragma once

#include "cli/query_command.h"

void fleet_render_notes(const json_t *answer, const struct view *view);
/* New strings, such as "tracking, events" and "3 spool_full, 1 refused". */
char *fleet_shed_list(const json_t *host);
char *fleet_drop_list(const json_t *host);
