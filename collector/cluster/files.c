#include "collector/cluster/files.h"

#include <fcntl.h>
#include <xxhash.h>

#include "base/fd.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "base/ticker.h"
#include "collector/store/clickhouse/papers.h"
#include "collector/store/clickhouse/schema.h"

#define PAPER_FILE "file"
#define CHUNK_BYTES (1 << 20)
#define CHUNKS_AT_ONCE 16
#define STEP_SECONDS 120
#define LOOK_MS 1000
#define RETRY_NS MINUTE

struct files {
	struct ch_shard *shard;
	struct shelf *shelf;
	char *dir; /* has an empty file for each that the shelf has been offered */
	struct ticker *ticker;
	atomic_bool stop;

	/* The thread's. */
	json_t *revisions;
	int64_t retry_ns; /* when to try again those that failed; or 0 */
};

/* A file is named for its content. */
static char *name_of(GBytes *content)
{
	XXH128_canonical_t hash;

	XXH128_canonicalFromHash(
		&hash, XXH3_128bits(g_bytes_get_data(content, NULL), g_bytes_get_size(content)));
	return text_hex(&hash, sizeof(hash));
}

static GBytes *map_file(int fd, struct error *err)
{
	g_autoptr(GError) why = NULL;
	g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(fd, FALSE, &why);

	if (!mapped)
		error_format(err, "%s", why->message);
	return mapped ? g_mapped_file_get_bytes(mapped) : NULL;
}

static int64_t chunks_in(int64_t bytes)
{
	return (bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
}

static int share(struct ch_shard *sh, GBytes *content, const char *name, const atomic_bool *stop,
		 struct error *err)
{
	struct ch_session s = ch_begin(sh, STEP_SECONDS, stop);
	json_auto_t *had = ch_read_paper(&s, PAPER_FILE, name);
	int64_t bytes = (int64_t)g_bytes_get_size(content), chunks = chunks_in(bytes);
	json_auto_t *paper = json_pack("{sI}", "bytes", (json_int_t)bytes);
	const char *data = g_bytes_get_data(content, NULL);

	for (int64_t first = 0; !had && s.rc == 0 && first < chunks; first += CHUNKS_AT_ONCE) {
		AUTO_VECTOR struct vector rows = { 0 };

		for (int64_t n = first; n < MIN(first + CHUNKS_AT_ONCE, chunks); n++) {
			wire_put(&rows, "si", name, n);
			wire_array(&rows, data + n * CHUNK_BYTES,
				   (size_t)MIN(bytes - n * CHUNK_BYTES, CHUNK_BYTES), 1);
		}
		s = ch_begin(sh, STEP_SECONDS, stop);
		ch_fill(&s, TABLE_CHUNKS, &rows);
	}
	if (!had)
		ch_write_paper(&s, PAPER_FILE, name, paper);
	return ch_end(&s, err) < 0 ? error_wrap(err, -EIO, "cannot put the file in the store") : 0;
}

int files_share(struct ch_shard *sh, int fd, const atomic_bool *stop, struct error *err)
{
	g_autoptr(GBytes) content = map_file(fd, err);
	g_autofree char *name = content ? name_of(content) : NULL;

	return content ? share(sh, content, name, stop, err) : -EIO;
}

/* A file that says that the shelf has this one. */
static char *note_of(const struct files *f, const char *name)
{
	g_autofree char *plain = g_strcanon(g_strdup(name), G_CSET_DIGITS "abcdef", '_');

	return g_build_filename(f->dir, plain, NULL);
}

static int share_kept(void *files, int fd, struct error *err)
{
	struct files *f = files;
	g_autoptr(GBytes) content = map_file(fd, err);

	if (!content)
		return -EIO;

	g_autofree char *name = name_of(content), *note = note_of(f, name);
	int rc = share(f->shard, content, name, &f->stop, err);

	if (rc == 0)
		g_file_set_contents(note, "", 0, NULL);
	return rc;
}

struct download {
	struct ch_session session;
	struct draft *draft;
	int64_t next;
};

static bool take_chunk(void *download, const struct field *row)
{
	struct download *d = download;
	struct error err;

	/* One that was sent again comes twice. */
	if (row[0].i == d->next++)
		d->session.rc = draft_write(d->draft, row[1].s, row[1].len, &err);
	else
		d->next--;
	if (d->session.rc < 0)
		d->session.why = err;
	return d->session.rc == 0;
}

static int fetch(struct files *f, const char *name, int64_t bytes, struct error *err)
{
	g_autofree char *quoted = sql_quote(name);
	g_autoptr(Draft) draft = NULL;
	struct shelved unused;
	int rc = shelf_check_size(f->shelf, (uint64_t)bytes, err);

	if (rc < 0 || (rc = draft_open(f->shelf, &draft, err)) < 0)
		return rc;
	draft_mark_as_copy(draft);
	for (struct download d = { .draft = draft }; rc == 0 && d.next < chunks_in(bytes);) {
		int64_t end = MIN(d.next + CHUNKS_AT_ONCE, chunks_in(bytes));

		d.session = ch_begin(f->shard, STEP_SECONDS, &f->stop);
		ch_select(&d.session, "is", take_chunk, &d,
			  "SELECT number, bytes FROM chunks WHERE file = %s AND number >= %" PRId64
			  " AND number < %" PRId64 " ORDER BY number",
			  quoted, d.next, end);
		if (d.next < end)
			ch_fail(&d.session, -EIO, "the store lacks a part of it");
		rc = ch_end(&d.session, err);
	}
	return rc < 0 ? rc : shelf_add(f->shelf, draft, NULL, &unused, err);
}

static void fetch_once(struct files *f, const char *name, const json_t *paper)
{
	g_autofree char *note = note_of(f, name);
	struct error err;

	if (f->stop || access(note, F_OK) == 0)
		return;
	if (fetch(f, name, integer_at(paper, "bytes"), &err) == 0) {
		g_file_set_contents(note, "", 0, NULL);
	} else if (!f->stop) {
		log_warn("names may be missing here until the debug file %s can be fetched: %s",
			 name, err.text);
		f->retry_ns = monotonic_ns() + RETRY_NS;
	}
}

/* The store's failures are told of elsewhere. */
static int look(void *files)
{
	struct files *f = files;
	struct ch_session s = ch_begin(f->shard, STEP_SECONDS, &f->stop);
	const char *name;
	json_t *paper;

	if (f->retry_ns && monotonic_ns() >= f->retry_ns) {
		json_object_clear(f->revisions);
		f->retry_ns = 0;
	}

	json_auto_t *fresh = ch_read_changes(&s, PAPER_FILE, f->revisions);

	json_object_foreach(fresh, name, paper)
		fetch_once(f, name, paper);
	return LOOK_MS;
}

int files_start(struct ch_shard *sh, struct shelf *shelf, const char *dir, struct files **out,
		struct error *err)
{
	struct files *f = *out = g_new(struct files, 1);

	*f = (struct files){ sh, shelf, g_strdup(dir), .revisions = json_object() };
	if (g_mkdir_with_parents(dir, 0700) < 0)
		return error_sys(err, "cannot use the folder %s", dir);
	shelf_share(shelf, share_kept, f);
	return ticker_start("debug files", look, f, 0, &f->ticker, err);
}

void files_stop(struct files *f)
{
	if (!f)
		return;
	f->stop = true;
	shelf_stop(f->shelf);
	ticker_stop(f->ticker);
	json_decref(f->revisions);
	g_free(f->dir);
	g_free(f);
}
