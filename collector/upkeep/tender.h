/* The thread that has a store make its roll-ups and remove what is old. */
#pragma once

#include "collector/store/store.h"

typedef struct tender Tender;

/* Borrows the store. */
int tender_start(struct store *store, struct retention retention, struct tender **out,
		 struct error *err);
/* For Prometheus; from any thread. */
void tender_describe(const struct tender *t, GString *out);
void tender_stop(struct tender *t);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tender, tender_stop)
