#include "exporter/chore.h"

#include <unistd.h>

#include "base/array.h"

static void clear_transfer(void *transfer)
{
	struct transfer *t = transfer;

	g_clear_pointer(&t->parcel, parcel_unref);
	g_bytes_unref(t->bytes);
}

struct chore *chore_new(void)
{
	struct chore *c = g_new0(struct chore, 1);

	c->removals = ARRAY_OF(struct parcel_tag);
	c->writes = ARRAY_OF(struct transfer);
	g_array_set_clear_func(c->writes, clear_transfer);
	return c;
}

enum drop_reason chore_blame(int rc)
{
	return rc == -ENOSPC || rc == -EDQUOT ? DROP_DISK_FULL : DROP_DISK_ERROR;
}

static void write_batches(struct chore *c, struct spool *spool)
{
	ARRAY_EACH(struct transfer, t, c->writes) {
		const struct parcel_tag *tag = &t->parcel->tag;

		t->rc = spool_write(spool, tag, t->bytes, &c->write_err);
		if (t->rc == 0)
			continue;
		c->write_rc = t->rc;
		ledger_add(&c->ledger, &tag->id, chore_blame(t->rc), true);
		c->ledger.samples += tag->samples;
	}
	if (c->write_rc == 0)
		return;
	c->ledger_rc = spool_write_ledger(spool, &c->ledger, &c->ledger_err);
	ARRAY_EACH(const struct transfer, t, c->writes) {
		if (t->rc < 0)
			spool_remove(spool, &t->parcel->tag);
	}
}

void chore_run(struct chore *c, struct spool *spool)
{
	/* A dropped batch keeps its file until the ledger has it. */
	c->ledger_rc = spool_write_ledger(spool, &c->ledger, &c->ledger_err);
	ARRAY_EACH(const struct parcel_tag, tag, c->removals)
		spool_remove(spool, tag);
	if (c->obsolete)
		unlink(c->obsolete);
	write_batches(c, spool);
	if (c->read.parcel)
		c->read.rc = spool_read(spool, &c->read.parcel->tag, &c->read.bytes, &c->read_err);
	/* It will be asked for again at once. */
	if (c->read.rc == -EAGAIN)
		g_usleep(G_USEC_PER_SEC / 4);
}

void chore_free(struct chore *c)
{
	g_array_unref(c->removals);
	g_array_unref(c->writes);
	clear_transfer(&c->read);
	g_free(c->obsolete);
	g_free(c);
}
