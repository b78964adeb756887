#include "collector/names/index.h"

#include <string.h>

_Static_assert(sizeof(struct index_header) == 160 && sizeof(struct index_entry) == 24,
	       "indexes are kept on disk; a new layout needs a new INDEX_MAGIC");

static size_t texts_offset(const struct index_header *h)
{
	return sizeof(*h) + (size_t)h->functions * sizeof(struct index_entry);
}

const struct index_header *index_header(GBytes *index)
{
	size_t size = 0;
	const struct index_header *h = index ? g_bytes_get_data(index, &size) : NULL;

	if (!h || size <= sizeof(*h) || memcmp(h->magic, INDEX_MAGIC, sizeof(h->magic)) != 0 ||
	    size <= texts_offset(h) || ((const char *)h)[size - 1] ||
	    h->supplement[DEBUG_ID_SIZE - 1] || (*h->supplement && !is_build_id(h->supplement)))
		return NULL;
	return h;
}

static const char *text_at(GBytes *index, const struct index_header *h, uint32_t offset)
{
	size_t at = texts_offset(h) + offset;
	const char *text = at < g_bytes_get_size(index) ? (const char *)h + at : "";

	return g_utf8_validate(text, -1, NULL) ? text : "";
}

bool index_find(GBytes *index, uint64_t address, struct indexed_function *out)
{
	const struct index_header *h = index_header(index);

	if (!h)
		return false;

	const struct index_entry *entries = (const struct index_entry *)(h + 1);
	uint32_t low = 0, high = h->functions;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (entries[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0 || address - entries[low - 1].start >= entries[low - 1].size)
		return false;

	const struct index_entry *e = &entries[low - 1];
	*out = (struct indexed_function){ e->start, text_at(index, h, e->name),
					  text_at(index, h, e->file), e->line };
	return true;
}

/* What was read counts, not what a file claims, so that a whole copy replaces a damaged one. */
static uint64_t worth(GBytes *index)
{
	const struct index_header *h = index_header(index);

	if (!h)
		return 0;
	return 2 * ((uint64_t)h->functions + h->with_lines) + (h->dwarf == INDEX_DWARF_WAITING);
}

bool index_is_richer(GBytes *index, GBytes *other)
{
	return worth(index) > worth(other);
}

char *index_why_no_line(GBytes *index)
{
	const struct index_header *h = index_header(index);

	switch (h ? h->dwarf : INDEX_DWARF_UNREADABLE) {
	case INDEX_DWARF_READ:
		return g_strdup("the debug file has no line for it");
	case INDEX_DWARF_ABSENT:
		return g_strdup("the debug file has no DWARF");
	case INDEX_DWARF_WAITING:
		return g_strdup_printf("the debug file needs the dwz file with the build ID %s",
				       h ? h->supplement : "");
	default:
		return g_strdup("the debug file's DWARF cannot be read");
	}
}
