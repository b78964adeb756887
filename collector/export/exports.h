/* What the collector hands on to other tools as batches arrive. Thread-safe. */
#pragma once

#include "base/flags.h"
#include "collector/export/accounts.h"
#include "collector/export/courier.h"
#include "collector/names/index.h"
#include "collector/store/store.h"

typedef struct exports Exports;

struct export_opts {
	GPtrArray *pins; /* NULL-terminated */
	struct accounts_opts places;
	struct courier_opts pyroscope; /* without a url, nothing is forwarded */
};

extern const struct flag export_flags[];

/* opts has an empty array of pins, and borrows from params. */
int export_opts_read(const GArray *params, struct export_opts *opts, struct error *err);
int exports_start(const struct export_opts *opts, struct exports **out, struct error *err);
/* For each batch once, when it has been stored. */
void exports_add(struct exports *e, const struct batch *b, const struct index_source *indexes);
void exports_describe(struct exports *e, struct store *store, bool is_scrape, GString *out);
void exports_stop(struct exports *e);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Exports, exports_stop)
