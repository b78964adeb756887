#include "exporter/backlog.h"

#include <unistd.h>

#include "base/log.h"
#include "base/outfile.h"
#include "batch/recording.h"

static void remove_nth(struct backlog *b, guint n)
{
	struct waiting_batch *w = g_queue_pop_nth(&b->batches, n);

	b->bytes -= g_bytes_get_size(w->bytes);
	g_bytes_unref(w->bytes);
	g_free(w);
}

void backlog_push(struct backlog *b, GBytes *bytes, uint64_t samples)
{
	struct waiting_batch *w = g_new(struct waiting_batch, 1);

	*w = (struct waiting_batch){ g_bytes_ref(bytes), samples };
	g_queue_push_tail(&b->batches, w);
	b->bytes += g_bytes_get_size(bytes);
	while (b->bytes > b->max_bytes && b->batches.length > 2) {
		b->on_drop(b->ctx,
			   ((struct waiting_batch *)g_queue_peek_nth(&b->batches, 1))->samples);
		remove_nth(b, 1);
	}
}

const struct waiting_batch *backlog_head(const struct backlog *b)
{
	return b->batches.head ? b->batches.head->data : NULL;
}

void backlog_pop(struct backlog *b)
{
	remove_nth(b, 0);
}

void backlog_clear(struct backlog *b)
{
	while (b->batches.length)
		backlog_pop(b);
}

static int push_entry(void *ctx, const struct recording_entry *entry, struct error *err)
{
	backlog_push(ctx, entry->encoded, batch_samples_at_stake(entry->batch));
	return 0;
}

int backlog_load(struct backlog *b, const char *path, struct error *err)
{
	struct recording_damage damage = { 0 };
	int rc = recording_read(path, push_entry, b, &damage, err);

	if (damage.places)
		log_warn("lost %u of the unsent batches in %s: %s", damage.places, path,
			 damage.first.text);
	for (unsigned int i = 0; i < damage.places; i++)
		b->on_drop(b->ctx, 0);
	return rc == -ENOENT || rc == -ENODATA || rc == -EBADMSG ? 0 : rc;
}

int backlog_save(const struct backlog *b, const char *path, struct error *err)
{
	g_autoptr(Outfile) file = NULL;

	if (!b->batches.head)
		return unlink(path) < 0 && errno != ENOENT ? error_sys(err, "remove %s", path) : 0;

	int rc = outfile_open(path, &file, err);
	for (const GList *link = b->batches.head; rc == 0 && link; link = link->next) {
		GBytes *bytes = ((const struct waiting_batch *)link->data)->bytes;

		rc = outfile_write(file, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes),
				   err);
	}
	return rc < 0 ? rc : outfile_publish(file, err);
}
