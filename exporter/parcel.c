#include "exporter/parcel.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"

/* Far more than is ever reached, and what a postmark can say. */
#define MAX_NUMBER (UINT64_C(1) << 48)

struct parcel *parcel_new(const struct parcel_tag *tag, uint64_t size, enum parcel_place place)
{
	struct parcel *p = g_rc_box_new0(struct parcel);

	*p = (struct parcel){ *tag, size, .place = place, .link.data = p };
	return p;
}

struct parcel *parcel_ref(struct parcel *p)
{
	return g_rc_box_acquire(p);
}

static void clear(void *parcel)
{
	g_bytes_unref(((struct parcel *)parcel)->bytes);
}

void parcel_unref(void *parcel)
{
	g_rc_box_release_full(parcel, clear);
}

char *parcel_file_name(const struct parcel_tag *tag)
{
	g_autofree char *run = text_hex(tag->id.run, sizeof(tag->id.run));

	return g_strdup_printf("%012" PRIu64 "-%s-%" PRIu64 "-%" PRIu64 "-%016" PRIx64 ".sacc",
			       tag->order, run, tag->id.sequence, tag->samples, tag->hash);
}

bool parcel_parse_name(const char *name, struct parcel_tag *out)
{
	g_auto(GStrv) parts = g_strsplit(name, "-", 6);
	struct parcel_tag tag;

	if (g_strv_length(parts) != 5 || strlen(parts[1]) != 2 * sizeof(tag.id.run))
		return false;
	tag.order = g_ascii_strtoull(parts[0], NULL, 10);
	for (size_t i = 0; i < sizeof(tag.id.run); i++)
		tag.id.run[i] = (uint8_t)(g_ascii_xdigit_value(parts[1][2 * i]) * 16 +
					  g_ascii_xdigit_value(parts[1][2 * i + 1]));
	tag.id.sequence = g_ascii_strtoull(parts[2], NULL, 10);
	tag.samples = g_ascii_strtoull(parts[3], NULL, 10);
	tag.hash = g_ascii_strtoull(parts[4], NULL, 16);

	g_autofree char *again = parcel_file_name(&tag);
	if (strcmp(again, name) != 0 || (tag.order | tag.id.sequence | tag.samples) >= MAX_NUMBER)
		return false;
	*out = tag;
	return true;
}

uint64_t parcel_hash(GBytes *bytes)
{
	return XXH64(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), 0);
}
