/* What the report's formats share. */
#pragma once

#include "cli/query_command.h"

/* The names of a report's keys and of its metrics, in order: arrays of strings that it borrows. */
GPtrArray *report_keys(json_t *answer);
GPtrArray *report_metrics(json_t *answer);
/* A key's value as one string, with a stack's frames between semicolons. NULL for a null. */
char *report_key_text(const json_t *value);
/* A row's file and line for a key; NULL unless that is "function" or "leaf". */
const json_t *report_source(const json_t *row, const char *key);
const json_t *report_figure(const json_t *row, const char *metric);
/* Whether a figure is from unlike cores or formulas together, and what to say of that. */
bool report_is_mixed(const json_t *figure);
#define REPORT_MIXED                                                                               \
	"from unlike cores or formulas together; add core_type, cpu_model or host to --by to see each"
/* A line for each of a metric's latencies that has a source. */
void report_explain_latencies(const char *metric, const json_t *notes, const struct view *view);
/* Says on standard error why there are no rows. Returns false if there are some. */
bool report_is_empty(json_t *answer);

bool report_has_exact(const json_t *answer);
void report_render_exact(json_t *answer, const struct view *view);
/* For the next: new, or NULL if no row has exact totals. */
json_t *report_exact_columns(const json_t *answer);
/* Adds a row's fields, or their titles if that is NULL. */
void report_csv_exact(GString *out, const json_t *columns, const json_t *row);

/* All that the page shows, as one object. */
int report_ask_for_page(struct source *s, const GArray *params, json_t **answers,
			struct error *err);
void report_render_html(json_t *answers, const struct view *view);
void report_render_pprof(json_t *answer, const struct view *view);
void report_render_table(json_t *answer, const struct view *view);
