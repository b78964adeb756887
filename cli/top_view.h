/* What `top` asks and shows, and how keys change that. No system calls. */
#pragma once

#include "cli/query_command.h"

struct top_view {
	const char *title, *by;
	char *sort; /* NULL: by share */
	bool inclusive, paused;
	json_t *answer; /* the last; or NULL */
	char *trouble;  /* why that is not new; or NULL */
};

#define TOP_KEYS "Keys: b group, s sort, i inclusive, p pause, q quit"

/* Returns whether the question has changed. */
bool top_view_press(struct top_view *v, char key);
/* Appends struct param, which borrow from v. */
void top_view_ask(const struct top_view *v, GArray *params);
/* With as many rows as fit in height lines, or all if that is 0. */
void top_view_render(const struct top_view *v, size_t height, const struct view *view);
void top_view_clear(struct top_view *v);
