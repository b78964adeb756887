/*
 * The state folder: a file for each batch, and the ledger. docs/delivery.md has the format.
 * Every call waits for the disk, and one thread at a time may make them.
 */
#pragma once

#include "exporter/parcel.h"

struct spool;

/* Holds the folder against other agents. A full disk is no failure. */
int spool_open(const char *state_dir, struct spool **out, struct error *err);
/* What earlier runs left: a new array of new parcels, oldest first. Warns of what is not ours. */
GPtrArray *spool_list(struct spool *s);
/* Likewise. One that is missing or damaged is empty. */
void spool_read_ledger(struct spool *s, struct ledger *out);

/* Durably, and in place, so that it needs no free space. Does nothing if nothing has changed. */
int spool_write_ledger(struct spool *s, const struct ledger *l, struct error *err);
/* Durably. A failure may leave a part of the file, to be removed once the ledger has the batch. */
int spool_write(struct spool *s, const struct parcel_tag *tag, GBytes *bytes, struct error *err);
/* Fails with -EAGAIN if the fault is not the file's. */
int spool_read(struct spool *s, const struct parcel_tag *tag, GBytes **out, struct error *err);
/* Not durably: a file that comes back is only sent twice. */
void spool_remove(struct spool *s, const struct parcel_tag *tag);
void spool_free(struct spool *s); /* accepts NULL */
