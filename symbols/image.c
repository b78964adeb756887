#include "symbols/image.h"

#include <inttypes.h>
#include <lzma.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/array.h"
#include "symbols/eh_frame.h"
#include "symbols/golang.h"
#include "symbols/idioms.h"
#include "symbols/plt.h"
#include "symbols/table.h"

#define MAX_HASHED_BYTES (1 << 30)
#define HASH_BLOCK_BYTES 16384

/* In the order in which they are asked. */
enum {
	TABLE_OWN,
	TABLE_DYNAMIC,
	TABLE_MORE, /* of a debug file, or else MiniDebugInfo */
	TABLES
};

struct image_parts {
	const uint8_t *memory;
	uint64_t file_bytes;
	struct layout layout;
	const struct machine *machine; /* NULL if its frames cannot be unwound */
	uint32_t debug_checksum;
	struct table tables[TABLES];
	struct go_table go;
	struct plt plt;
	struct eh_frame eh;
};

static char *identify(struct reader *r, const struct layout *l, uint64_t file_bytes)
{
	struct section file = { .size = MIN(file_bytes, MAX_HASHED_BYTES) };
	char block[HASH_BLOCK_BYTES];
	uint64_t hash = 0;

	if (l->build_id)
		return g_strdup(l->build_id);
	for (size_t at = 0, n; (n = section_read(r, &file, at, block, sizeof(block))); at += n)
		hash = XXH3_64bits_withSeed(block, n, hash);
	return g_strdup_printf("xxh3:%016" PRIx64, hash);
}

/* A file's name, padded to four bytes, and then its CRC-32. */
static void read_debug_link(struct reader *r, struct image *image)
{
	const struct section *s = &image->parts->layout.sections[SECTION_DEBUG_LINK];
	char name[NAME_MAX + 1];

	section_text(r, s, 0, name, sizeof(name));
	if (!*name || strchr(name, '/'))
		return;
	image->debug_link = g_strdup(name);
	image->parts->debug_checksum = (uint32_t)section_number(r, s, (strlen(name) + 4) & ~3U, 4);
}

/* The most useful first. */
static void copy_sections(struct reader *r, struct image *image, struct image_opts opts)
{
	struct image_parts *p = image->parts;
	struct section *sections[] = {
		&p->eh.header,
		&p->eh.frames,
		&p->tables[TABLE_OWN].symbols,
		&p->tables[TABLE_OWN].texts,
		&p->go.s,
		&p->tables[TABLE_DYNAMIC].symbols,
		&p->tables[TABLE_DYNAMIC].texts,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
		if (section_load(r, sections[i], &opts.copy_bytes))
			continue;
		if (opts.only_copy)
			sections[i]->size = 0;
		image->partial |= opts.only_copy;
		image->needs_file |= !opts.only_copy;
	}
}

static bool has_room_for_more(const struct image_parts *p)
{
	return p->tables[TABLE_DYNAMIC].index.len < INDEX_MAX_ENTRIES / 4;
}

/* Only one of them may be large. */
static void read_tables(struct reader *r, struct image *image)
{
	struct image_parts *p = image->parts;

	table_read(r, &p->layout, SECTION_SYMTAB, &p->tables[TABLE_OWN]);
	image->has_symtab = p->tables[TABLE_OWN].index.len > 0;
	if (image->has_symtab) {
		p->tables[TABLE_DYNAMIC].texts =
			p->layout.sections[SECTION_DYNSTR]; /* for the PLT */
		return;
	}
	table_read(r, &p->layout, SECTION_DYNSYM, &p->tables[TABLE_DYNAMIC]);
	if (has_room_for_more(p))
		table_unpack(r, &p->layout, &p->tables[TABLE_MORE]);
}

static int read_any(struct reader *r, uint64_t file_bytes, struct image_opts opts,
		    struct image **out, struct error *err)
{
	g_autoptr(Image) image = g_new0(struct image, 1);
	struct image_parts *p = image->parts = g_new0(struct image_parts, 1);
	const struct layout *l = &p->layout;

	if (!layout_read(r, file_bytes, &p->layout))
		return error_set(err, -ENOEXEC, "not an ELF file");
	r->most_indexed = opts.index_bytes / sizeof(uint64_t);
	p->memory = r->memory;
	p->file_bytes = file_bytes;
	p->machine = l->word == 8 ? machine_of(l->machine) : NULL;
	image->id = identify(r, l, file_bytes);
	image->has_build_id = l->build_id != NULL;
	read_tables(r, image);
	go_table_read(r, l, &p->go);
	plt_read(r, l, &p->plt);
	eh_frame_read(r, l, &p->eh);
	read_debug_link(r, image);
	if (!r->memory)
		copy_sections(r, image, opts);
	image->partial |= p->eh.index.partial || r->failed || l->damaged;
	for (size_t i = 0; i < TABLES; i++)
		image->partial |= p->tables[i].index.partial;
	*out = g_steal_pointer(&image);
	return 0;
}

static uint64_t size_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 ? (uint64_t)st.st_size : 0;
}

int image_read(int fd, const struct image_opts *opts, struct image **out, struct error *err)
{
	return read_any(&(struct reader){ fd }, size_of(fd),
			opts ? *opts : (struct image_opts){ 0 }, out, err);
}

int image_from_memory(const void *data, size_t len, struct image **out, struct error *err)
{
	return read_any(&(struct reader){ -1, data, len }, len, (struct image_opts){ 0 }, out, err);
}

bool image_is_in(const struct image *image, int fd)
{
	struct reader r = { fd };
	AUTO_LAYOUT struct layout l = { 0 };

	/* Stripping keeps the build ID, but moves the sections. */
	if (size_of(fd) != image->parts->file_bytes || !layout_read(&r, size_of(fd), &l))
		return false;

	g_autofree char *id = identify(&r, &l, image->parts->file_bytes);
	return strcmp(id, image->id) == 0;
}

static bool has_checksum(struct reader *r, uint64_t file_bytes, uint32_t checksum)
{
	struct section file = { .size = file_bytes };
	uint8_t block[HASH_BLOCK_BYTES];
	uint32_t crc = 0;

	if (file_bytes > MAX_HASHED_BYTES)
		return false;
	for (size_t at = 0, n; (n = section_read(r, &file, at, block, sizeof(block))); at += n)
		crc = lzma_crc32(block, n, crc);
	return crc == checksum;
}

bool image_add_debug_file(struct image *image, int fd)
{
	struct table *more = &image->parts->tables[TABLE_MORE], table = { .index.partial = true };
	struct reader r = { fd };
	AUTO_LAYOUT struct layout l = { 0 };

	if (!layout_read(&r, size_of(fd), &l) || !l.sections[SECTION_SYMTAB].size)
		return false;
	if (image->has_build_id ? g_strcmp0(l.build_id, image->id) != 0
				: !has_checksum(&r, size_of(fd), image->parts->debug_checksum))
		return false;
	l.base = image->parts->layout.base;
	if (has_room_for_more(image->parts))
		table_copy(&r, &l, &table);
	image->partial |= table.index.partial;
	if (table.index.len) {
		table_clear(more);
		*more = table;
	} else {
		table_clear(&table);
	}
	return true;
}

static bool find_in_tables(struct reader *r, const struct image_parts *p, uint64_t address,
			   struct function *out)
{
	for (size_t i = 0; i < TABLES; i++)
		if (table_find(r, &p->tables[i], address, out))
			return true;
	return false;
}

static struct step step_by_code(struct reader *r, const struct image_parts *p, uint64_t address)
{
	uint8_t code[2 * IDIOM_REACH] = { 0 };

	for (enum section_name i = SECTION_INIT; i <= SECTION_FINI; i++)
		if (p->layout.sections[i].size && address == p->layout.sections[i].address)
			return (struct step){ STEP_FRAMED };
	ARRAY_EACH(const struct section, s, p->layout.code) {
		uint64_t at = address - s->address, back = MIN(at, IDIOM_REACH);

		if (at < s->size)
			section_read(r, s, at - back, code + IDIOM_REACH - back,
				     back + IDIOM_REACH);
	}
	return idiom_step(p->machine, code);
}

/* The symbol nearest to address may be an inner entry point of a longer function. */
static bool find_by_frame(struct reader *r, const struct image_parts *p, const struct fde *fde,
			  uint64_t address, struct function *out)
{
	if (find_in_tables(r, p, fde->start, out))
		return address - out->start < out->size;
	out->start = fde->start;
	*out->name = 0;
	return true;
}

static bool find_function(struct reader *r, const struct image_parts *p, const struct fde *fde,
			  uint64_t address, struct place *out)
{
	/* Before the linker's table, which spells some names otherwise, and is often stripped. */
	if (go_table_find(r, &p->go, address, &out->function, &out->step) ||
	    find_in_tables(r, p, address, &out->function))
		return true;
	if (plt_find(r, &p->plt, &p->tables[TABLE_DYNAMIC].texts, address, &out->function)) {
		out->step.kind = STEP_SIZED;
		return true;
	}
	return fde && find_by_frame(r, p, fde, address, &out->function);
}

bool image_place(const struct image *image, int fd, uint64_t address, struct place *out)
{
	const struct image_parts *p = image->parts;
	struct reader r = { fd, p->memory, p->file_bytes };
	struct fde fde;
	bool described = eh_frame_find(&r, &p->eh, address, &fde);

	out->step = (struct step){ STEP_UNKNOWN };
	out->in_function = find_function(&r, p, described ? &fde : NULL, address, out);
	if (!p->machine) {
		out->step.kind = STEP_UNKNOWN;
	} else if (described) {
		out->step = eh_frame_step(&r, &p->eh, &fde, p->machine, address);
	} else {
		struct step idiom = step_by_code(&r, p, address);

		if (out->step.kind == STEP_UNKNOWN || idiom.kind == STEP_SIGNAL)
			out->step = idiom;
	}
	return !r.failed;
}

bool image_function(const struct image *image, int fd, uint64_t address, struct function *out)
{
	struct place place;

	/* A debug file has no code to read, which does not matter here. */
	image_place(image, fd, address, &place);
	if (!place.in_function)
		return false;
	out->start = place.function.start;
	g_strlcpy(out->name, place.function.name, sizeof(out->name));
	return true;
}

uint64_t image_address(const struct image *image, uint64_t file_offset)
{
	ARRAY_EACH(const struct section, s, image->parts->layout.code) {
		if (file_offset - s->offset < s->size)
			return s->address + (file_offset - s->offset);
	}
	return file_offset;
}

uint64_t image_offset_of_loaded(const struct image *image, uint64_t distance)
{
	uint64_t address = image->parts->layout.base + distance;

	ARRAY_EACH(const struct section, s, image->parts->layout.code) {
		if (address - s->address < s->size)
			return s->offset + (address - s->address);
	}
	return distance;
}

static size_t copied_bytes(const struct section *s)
{
	return s->bytes ? s->size : 0;
}

size_t image_bytes(const struct image *image)
{
	const struct image_parts *p = image->parts;
	size_t bytes = sizeof(*p) + copied_bytes(&p->eh.frames) + copied_bytes(&p->eh.header) +
		       copied_bytes(&p->go.s) + plt_bytes(&p->plt) +
		       p->eh.index.len * sizeof(uint64_t);

	for (const struct table *t = p->tables; t < p->tables + TABLES; t++)
		bytes += copied_bytes(&t->symbols) + copied_bytes(&t->texts) +
			 t->index.len * sizeof(uint64_t);
	return bytes;
}

void image_free(struct image *image)
{
	if (!image)
		return;

	struct image_parts *p = image->parts;
	for (size_t i = 0; i < TABLES; i++)
		table_clear(&p->tables[i]);
	section_clear(&p->go.s);
	if (p->plt.stubs)
		g_array_unref(p->plt.stubs);
	eh_frame_clear(&p->eh);
	layout_clear(&p->layout);
	g_free(p);
	g_free(image->debug_link);
	g_free(image->id);
	g_free(image);
}
