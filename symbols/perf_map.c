#include "symbols/perf_map.h"

#include <string.h>
#include <xxhash.h>

#include "base/array.h"

#define PIECE_BYTES 32768
#define MAX_UPDATE_BYTES (64 << 20)
#define MAX_UNSORTED 256
#define MARK_BYTES 256
#define MAX_NUMBERS_BYTES 64

struct entry {
	uint64_t start;
	uint64_t line : 40; /* its offset in the file */
	uint64_t size : 24;
};

struct perf_map {
	GArray *entries;
	guint sorted; /* this many are ascending and apart; the rest are as in the file */
	uint64_t read_to;
	bool mid_line;
	uint64_t mark; /* of what was read last */
	bool partial;
};

struct perf_map *perf_map_new(void)
{
	struct perf_map *m = g_new0(struct perf_map, 1);

	m->entries = ARRAY_OF(struct entry);
	return m;
}

/* Returns the name, or NULL. */
static char *parse_line(char *line, struct entry *out)
{
	char *after_start, *after_size;

	out->start = g_ascii_strtoull(line, &after_start, 16);

	uint64_t size = g_ascii_strtoull(after_start, &after_size, 16);
	out->size = size;
	if (!size || out->size != size || !g_ascii_isspace(*after_size))
		return NULL;
	return *g_strstrip(after_size) ? after_size : NULL;
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->start, ((const struct entry *)b)->start);
}

static void sort(struct perf_map *m, uint64_t oldest_line)
{
	struct entry *e = (struct entry *)(void *)m->entries->data;
	guint n = 0;

	g_array_sort(m->entries, by_start);
	for (guint i = 0; i < m->entries->len; i++) {
		struct entry next = e[i];

		while (n && next.start - e[n - 1].start < e[n - 1].size &&
		       e[n - 1].line < next.line)
			n--;
		if (next.line >= oldest_line &&
		    (!n || next.start - e[n - 1].start >= e[n - 1].size))
			e[n++] = next;
	}
	g_array_set_size(m->entries, m->sorted = n);
}

static void add(struct perf_map *m, struct entry entry)
{
	if (m->entries->len == PERF_MAP_MAX_ENTRIES) {
		sort(m, 0);
		/* The oldest go, until there is room for a good many. */
		for (uint64_t age = entry.line; m->entries->len > PERF_MAP_MAX_ENTRIES / 4 * 3;
		     m->partial = true)
			sort(m, entry.line - (age = age / 4 * 3));
	}
	g_array_append_val(m->entries, entry);
}

/* Returns how many bytes it is done with. */
static size_t add_lines(struct perf_map *m, char *text, size_t len)
{
	char *line = text;

	for (char *end; (end = memchr(line, '\n', len - (size_t)(line - text))); line = end + 1) {
		struct entry entry = { .line = m->read_to + (uint64_t)(line - text) };

		*end = 0;
		if (!m->mid_line && parse_line(line, &entry))
			add(m, entry);
		m->mid_line = false;
	}
	if (line > text || len < PIECE_BYTES)
		return (size_t)(line - text);
	m->mid_line = true;
	return len;
}

static uint64_t mark_of(struct reader *r, uint64_t end)
{
	struct section file = { .size = end };
	char bytes[MARK_BYTES];

	return XXH3_64bits(bytes,
			   section_read(r, &file, end - MIN(end, MARK_BYTES), bytes, MARK_BYTES));
}

bool perf_map_update(struct perf_map *m, struct reader *r, uint64_t file_bytes)
{
	struct section file = { .size = file_bytes };
	bool rewritten =
		m->read_to && (file_bytes < m->read_to || mark_of(r, m->read_to) != m->mark);
	char piece[PIECE_BYTES];

	if (rewritten)
		*m = (struct perf_map){ g_array_set_size(m->entries, 0) };

	uint64_t from = m->read_to;
	if (file_bytes - from > MAX_UPDATE_BYTES) {
		/* What the skipped lines replace is not known. */
		*m = (struct perf_map){ g_array_set_size(m->entries, 0), 0,
					file_bytes - MAX_UPDATE_BYTES, true, .partial = true };
	}
	for (size_t done = 1; done; m->read_to += done)
		done = add_lines(m, piece,
				 section_read(r, &file, m->read_to, piece, sizeof(piece)));
	m->mark = mark_of(r, m->read_to);
	if (m->entries->len - m->sorted > MAX_UNSORTED)
		sort(m, 0);
	return rewritten || m->read_to > from;
}

static const struct entry *entry_at(const struct perf_map *m, uint64_t address)
{
	const struct entry *e = (const struct entry *)(void *)m->entries->data;
	guint low = 0, high = m->sorted;

	for (guint i = m->entries->len; i-- > m->sorted;)
		if (address - e[i].start < e[i].size)
			return &e[i];
	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (e[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && address - e[low - 1].start < e[low - 1].size ? &e[low - 1] : NULL;
}

bool perf_map_find(const struct perf_map *m, struct reader *r, uint64_t address,
		   struct function *out)
{
	const struct entry *e = entry_at(m, address);
	struct section file = { .size = m->read_to };
	char line[MAX_NUMBERS_BYTES + FUNCTION_MAX_NAME + 1];
	struct entry again;
	size_t len = 0, n = 1;

	while (e && n && !memchr(line, '\n', len))
		len += n = section_read(r, &file, e->line + len, line + len,
					MIN(MARK_BYTES, sizeof(line) - 1 - len));
	line[len] = 0;
	line[strcspn(line, "\n")] = 0;

	/* The file may have changed again. */
	const char *name = parse_line(line, &again);
	if (!e || !name || again.start != e->start || again.size != e->size || address < e->start)
		return false;
	out->start = e->start;
	g_strlcpy(out->name, name, sizeof(out->name));
	return true;
}

bool perf_map_take_partial(struct perf_map *m)
{
	bool partial = m->partial;

	m->partial = false;
	return partial;
}

size_t perf_map_bytes(const struct perf_map *m)
{
	return m->entries->len * sizeof(struct entry);
}

void perf_map_free(struct perf_map *m)
{
	if (!m)
		return;
	g_array_unref(m->entries);
	g_free(m);
}
