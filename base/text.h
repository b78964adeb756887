#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A copy that is safe on a terminal: valid UTF-8, with control characters spelled out. */
char *text_printable(const char *text);
/* A copy of up to len bytes, as valid UTF-8 that is cut between characters to at most `most`. */
char *text_valid_within(const char *text, size_t len, size_t most);
/* The columns that valid UTF-8 takes on a terminal. */
size_t text_width(const char *text);
/* A copy of valid UTF-8 that takes at most width columns, with an ellipsis where it was cut. */
char *text_fit(const char *text, size_t width);
/* "did you mean X?" if some of the NULL-terminated choices are near word, or else a few or all. */
char *text_suggest(const char *word, const char *const *choices);
char *text_hex(const void *bytes, size_t len);
/* The items of a comma-separated list, trimmed, without the empty ones. */
char **text_list(const char *list);
/* Likewise of http URLs, which may have commas of their own. */
char **text_urls(const char *list);
/* For sorting an array of strings. */
int text_order(const void *a, const void *b);
/* For a GTree whose keys are strings. */
int text_key_order(const void *a, const void *b, void *unused);
