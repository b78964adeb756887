#include "exporter/keeper.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "batch/recording.h"
#include "exporter/chore.h"

/* Where release 0.1.0 left its batches at exit. */
#define UNSENT "unsent.sacc"
/* Few enough that a fresh batch never waits long behind them. */
#define WRITES_IN_A_CHORE 32

struct keeper {
	struct keeper_opts opts;
	struct backlog backlog;
	struct ledger ledger;
	uint64_t next_order;
	uint64_t drops[DROP_REASONS];

	struct spool *spool; /* or NULL; the pool's during a chore */
	uv_loop_t *loop;
	uv_work_t work;
	struct chore *chore;   /* under way, or NULL */
	GArray *removals;      /* for the next chore */
	struct parcel *wanted; /* likewise; a reference */
	bool due;
	char *unsent_path;       /* until all of that file is in the spool, or delivered */
	int write_rc, ledger_rc; /* of the last try */
};

int keeper_open(const struct keeper_opts *opts, struct keeper **out, struct error *err)
{
	struct spool *spool = NULL;
	int rc = opts->state_dir ? spool_open(opts->state_dir, &spool, err) : 0;

	if (rc < 0)
		return rc;

	struct keeper *k = g_new0(struct keeper, 1);
	k->opts = *opts;
	k->backlog = (struct backlog){ opts->max_bytes, opts->max_memory_bytes };
	k->spool = spool;
	k->removals = ARRAY_OF(struct parcel_tag);
	k->work.data = k;
	*out = k;
	return 0;
}

static void count_drop(struct keeper *k, enum drop_reason reason, uint64_t batches,
		       uint64_t samples)
{
	k->drops[reason] += batches;
	k->opts.on_drop(k->opts.ctx, batches, samples);
}

static void log_drop(const uint8_t run[16], uint64_t first, uint64_t last, enum drop_reason reason,
		     const char *why)
{
	g_autofree char *hex = text_hex(run, 16);
	g_autofree char *which =
		first == last ? g_strdup_printf("batch %" PRIu64, first)
			      : g_strdup_printf("batches %" PRIu64 " to %" PRIu64, first, last);

	log_warn("dropped %s of run %s (%s): %s", which, hex, drop_reason_names[reason], why);
}

static void forget(struct keeper *k, struct parcel *p)
{
	if (k->spool)
		g_array_append_val(k->removals, p->tag);
	backlog_remove(&k->backlog, p);
}

/* The samples that p reports are now in its own count, on disk or in the ledger. */
static void hand_over_reports(struct keeper *k, struct parcel *p)
{
	k->ledger.samples -= MIN(p->reports, k->ledger.samples);
	k->due |= p->reports > 0;
	p->reports = 0;
}

static void drop(struct keeper *k, struct parcel *p, enum drop_reason reason, const char *why)
{
	const struct batch_id *id = &p->tag.id;

	log_drop(id->run, id->sequence, id->sequence, reason, why);
	if (!ledger_add(&k->ledger, id, reason, false))
		log_warn("drops of %d runs are unreported; the oldest will show only as a gap",
			 LEDGER_MAX_RANGES);
	hand_over_reports(k, p);
	k->ledger.samples += p->tag.samples;
	count_drop(k, reason, 1, p->tag.samples);
	forget(k, p);
	k->due = true;
}

static void trim(struct keeper *k)
{
	struct parcel *p;
	bool of_memory;

	while ((p = backlog_excess(&k->backlog, &of_memory))) {
		if (!of_memory)
			drop(k, p, DROP_SPOOL_FULL,
			     "too much waits; a larger --spool-size keeps more");
		else if (k->write_rc < 0)
			drop(k, p, chore_blame(k->write_rc), "neither disk nor memory has room");
		else
			drop(k, p, DROP_MEMORY_FULL,
			     k->spool ? "the disk is too slow" : "--state-dir would keep more");
	}
}

static void plan_writes(struct keeper *k, struct chore *c)
{
	const struct backlog *b = &k->backlog;
	unsigned int left = b->counts[PARCEL_SAVING] + b->counts[PARCEL_MEMORY];

	for (const GList *link = b->parcels.tail; link && left; link = link->prev) {
		struct parcel *p = link->data;

		if (p->place == PARCEL_DISK)
			continue;
		left--;
		if (p->place == PARCEL_MEMORY) {
			ledger_add(&c->ledger, &p->tag.id, chore_blame(k->write_rc), true);
			c->ledger.samples += p->tag.samples;
		}
		/* Those that the disk turned away get another try once it has taken one. */
		if (c->writes->len < WRITES_IN_A_CHORE &&
		    (p->place == PARCEL_SAVING || k->write_rc == 0)) {
			struct transfer t = { parcel_ref(p), g_bytes_ref(p->bytes) };

			g_array_prepend_val(c->writes, t);
		}
	}
}

static void run_chore(uv_work_t *work)
{
	struct keeper *k = work->data;

	chore_run(k->chore, k->spool);
}

static void after_chore(uv_work_t *work, int status);

static void start_chore(struct keeper *k)
{
	if (!k->spool || k->chore || !k->due)
		return;

	struct chore *c = k->chore = chore_new();
	c->ledger = k->ledger;
	g_array_append_vals(c->removals, k->removals->data, k->removals->len);
	g_array_set_size(k->removals, 0);
	c->read.parcel = g_steal_pointer(&k->wanted);
	if (k->backlog.memory_bytes == 0)
		c->obsolete = g_steal_pointer(&k->unsent_path);
	plan_writes(k, c);
	k->due = false;
	uv_queue_work(k->loop, &k->work, run_chore, after_chore);
}

static void note_writes(struct keeper *k, const struct chore *c)
{
	const struct backlog *b = &k->backlog;

	if (c->write_rc < 0 && k->write_rc == 0)
		log_warn("%s; keeping batches in memory, and still sending them",
			 c->write_err.text);
	else if (c->write_rc == 0 && k->write_rc < 0)
		log_info("the spool is taking batches again");
	k->write_rc = c->write_rc;
	ARRAY_EACH(const struct transfer, t, c->writes) {
		if (t->parcel->place == PARCEL_GONE)
			continue;
		/* The ledger may have it as held. */
		k->due |= t->parcel->place == PARCEL_MEMORY;
		backlog_move(&k->backlog, t->parcel, t->rc == 0 ? PARCEL_DISK : PARCEL_MEMORY);
		hand_over_reports(k, t->parcel);
	}
	k->due |= b->counts[PARCEL_SAVING] ||
		  (k->write_rc == 0 && (b->counts[PARCEL_MEMORY] || k->unsent_path));
}

static void note_read(struct keeper *k, const struct chore *c)
{
	struct parcel *p = c->read.parcel;

	if (p->place != PARCEL_DISK || p->bytes)
		return;
	if (c->read.rc == 0)
		p->bytes = g_bytes_ref(c->read.bytes);
	else if (c->read.rc != -EAGAIN)
		drop(k, p, DROP_DAMAGED, c->read_err.text);
}

static void unload(struct parcel *p)
{
	if (p && p->place == PARCEL_DISK)
		g_clear_pointer(&p->bytes, g_bytes_unref);
}

static void after_chore(uv_work_t *work, int status)
{
	struct keeper *k = work->data;
	struct chore *c = k->chore;

	if (c->ledger_rc < 0 && k->ledger_rc == 0)
		log_warn("%s; if the agent is killed now, its drops will show only as gaps",
			 c->ledger_err.text);
	k->ledger_rc = c->ledger_rc;
	if (c->writes->len)
		note_writes(k, c);
	if (c->read.parcel)
		note_read(k, c);
	trim(k);
	k->opts.on_ready(k->opts.ctx);
	unload(c->read.parcel);
	ARRAY_EACH(const struct transfer, t, c->writes)
		unload(t->parcel);
	chore_free(g_steal_pointer(&k->chore));
	start_chore(k);
}

static void push(struct keeper *k, const struct batch_id *id, GBytes *bytes, uint64_t samples,
		 uint64_t reports)
{
	struct parcel_tag tag = { k->next_order++, *id, samples, parcel_hash(bytes) };
	struct parcel *p =
		parcel_new(&tag, g_bytes_get_size(bytes), k->spool ? PARCEL_SAVING : PARCEL_MEMORY);

	p->bytes = g_bytes_ref(bytes);
	p->reports = reports;
	backlog_push(&k->backlog, p);
}

static void catch_up(struct keeper *k)
{
	k->due = true;
	trim(k);
	start_chore(k);
}

static int import_batch(void *keeper, const struct recording_entry *entry, struct error *err)
{
	struct batch_id id = { .sequence = entry->batch->sequence };

	memcpy(id.run, entry->batch->run_id, sizeof(id.run));
	push(keeper, &id, entry->encoded, batch_samples_at_stake(entry->batch), 0);
	return 0;
}

static void import_unsent(struct keeper *k)
{
	g_autofree char *path = g_build_filename(k->opts.state_dir, UNSENT, NULL);
	struct recording_damage damage = { 0 };
	struct error err;
	int rc = recording_read(path, import_batch, k, &damage, &err);

	if (damage.places) {
		log_warn("lost %u of the unsent batches in %s: %s", damage.places, path,
			 damage.first.text);
		count_drop(k, DROP_DAMAGED, damage.places, 0);
	}
	if (rc == 0 || rc == -ENODATA || rc == -EBADMSG)
		k->unsent_path = g_steal_pointer(&path);
	else if (rc != -ENOENT)
		log_warn("%s; leaving it alone", err.text);
}

static void take_up_ledger(struct keeper *k)
{
	spool_read_ledger(k->spool, &k->ledger);
	for (struct ledger_range *r = k->ledger.ranges; r < k->ledger.ranges + k->ledger.len; r++) {
		if (!r->held)
			continue;
		r->held = false;
		log_drop(r->run, r->first, r->last, r->reason, "that run had no copy on disk");
		count_drop(k, r->reason, r->last - r->first + 1, 0);
	}
	k->opts.on_drop(k->opts.ctx, 0, k->ledger.samples);
}

void keeper_start(struct keeper *k, uv_loop_t *loop)
{
	k->loop = loop;
	if (!k->spool) {
		log_info("batches wait in memory only; --state-dir keeps them across restarts");
		return;
	}

	g_autoptr(GPtrArray) found = spool_list(k->spool);
	for (guint i = 0; i < found->len; i++) {
		struct parcel *p = found->pdata[i];

		k->next_order = p->tag.order + 1;
		backlog_push(&k->backlog, p);
	}
	take_up_ledger(k);
	import_unsent(k);
	log_info("spooling in %s, where %u batches wait", k->opts.state_dir,
		 k->backlog.parcels.length);
	catch_up(k);
}

void keeper_add(struct keeper *k, const struct batch_id *id, GBytes *bytes, uint64_t samples,
		uint64_t reports)
{
	push(k, id, bytes, samples, reports);
	catch_up(k);
}

void keeper_fetch(struct keeper *k, struct parcel *p)
{
	g_clear_pointer(&k->wanted, parcel_unref);
	k->wanted = parcel_ref(p);
	k->due = true;
	start_chore(k);
}

void keeper_release(struct keeper *k, struct parcel *p, const struct postmark *postmark)
{
	ledger_settle(&k->ledger, postmark);
	forget(k, p);
	catch_up(k);
}

void keeper_drop(struct keeper *k, struct parcel *p, enum drop_reason reason, const char *why)
{
	drop(k, p, reason, why);
	catch_up(k);
}

struct backlog *keeper_backlog(struct keeper *k)
{
	return &k->backlog;
}

const struct ledger *keeper_ledger(const struct keeper *k)
{
	return &k->ledger;
}

void keeper_describe(const struct keeper *k, struct delivery *d)
{
	const struct backlog *b = &k->backlog;

	d->waiting = b->parcels.length;
	d->in_memory = d->waiting - b->counts[PARCEL_DISK];
	d->saving = b->counts[PARCEL_SAVING];
	d->spool_bytes = b->bytes;
	d->dropped = 0;
	for (enum drop_reason r = 0; r < DROP_REASONS; r++) {
		d->drops[r] = k->drops[r];
		d->dropped += k->drops[r];
	}
}

int keeper_sum_up(const struct keeper *k, struct error *err)
{
	unsigned int kept = k->backlog.counts[PARCEL_DISK], lost = k->backlog.parcels.length - kept;

	if (kept)
		log_info("kept %u unsent batches in %s", kept, k->opts.state_dir);
	if (lost && k->spool)
		return error_set(err, k->write_rc, "lost %u unsent batches: cannot write to %s: %s",
				 lost, k->opts.state_dir, g_strerror(-k->write_rc));
	if (lost)
		log_warn("lost %u unsent batches; --state-dir would have kept them", lost);
	return 0;
}

void keeper_free(struct keeper *k)
{
	if (!k)
		return;
	backlog_clear(&k->backlog);
	spool_free(k->spool);
	g_array_unref(k->removals);
	g_free(k->unsent_path);
	g_free(k);
}
