/* One trip to the disk, made on the pool. Its steps are in an order that a kill cannot spoil. */
#pragma once

#include "exporter/spool.h"

struct transfer {
	struct parcel *parcel; /* a reference; the pool reads only its tag */
	GBytes *bytes;         /* a reference: what to write, or what was read */
	int rc;
};

struct chore {
	struct ledger ledger; /* gains the batches that cannot be written */
	GArray *removals;     /* struct parcel_tag */
	GArray *writes;       /* struct transfer */
	struct transfer read; /* if it has a parcel */
	char *obsolete;       /* a file to remove, or NULL */

	int ledger_rc, write_rc;
	struct error ledger_err, write_err, read_err;
};

struct chore *chore_new(void);
void chore_run(struct chore *c, struct spool *spool);
void chore_free(struct chore *c); /* on the loop's thread */
/* What a batch is lost to if it cannot be written, by the failure's code. */
enum drop_reason chore_blame(int rc);
