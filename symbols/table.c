#include "symbols/table.h"

#include <elf.h>
#include <lzma.h>
#include <string.h>

#include "base/array.h"

#define MAX_TABLE_BYTES (256 << 20)
#define MAX_COPIED_BYTES (8 << 20)
/* xz's highest preset asks for this much, of which a small file touches little. */
#define MAX_DECODER_BYTES (80 << 20)
#define SYMBOLS_AT_ONCE 1024
#define MAX_ALIASES 32
#define RANKED_BYTES 255

static size_t symbol_bytes(const struct table *t)
{
	return t->word == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static Elf64_Sym decode(const struct table *t, const uint8_t *bytes)
{
	Elf64_Sym wide;
	Elf32_Sym narrow;

	if (t->word == 8)
		return *(Elf64_Sym *)memcpy(&wide, bytes, sizeof(wide));
	memcpy(&narrow, bytes, sizeof(narrow));
	return (Elf64_Sym){ narrow.st_name,  narrow.st_info,  narrow.st_other,
			    narrow.st_shndx, narrow.st_value, narrow.st_size };
}

/* Without a size, a symbol could lend its name to a stripped neighbour. */
static bool is_function(Elf64_Sym s)
{
	int kind = ELF64_ST_TYPE(s.st_info);

	return (kind == STT_FUNC || kind == STT_GNU_IFUNC) && s.st_shndx != SHN_UNDEF &&
	       s.st_size && s.st_name;
}

void table_read(struct reader *r, const struct layout *l, enum section_name which,
		struct table *out)
{
	uint8_t bytes[SYMBOLS_AT_ONCE * sizeof(Elf64_Sym)];

	*out = (struct table){
		l->sections[which],
		l->sections[which == SECTION_SYMTAB ? SECTION_STRTAB : SECTION_DYNSTR], l->word
	};
	if (out->symbols.size > MAX_TABLE_BYTES) {
		*out = (struct table){ .index.partial = true };
		return;
	}

	size_t size = symbol_bytes(out), got;
	index_init(&out->index, l->base,
		   MIN(out->symbols.size / size, r->most_indexed ? r->most_indexed : SIZE_MAX));
	for (size_t first = 0;
	     (got = section_read(r, &out->symbols, first * size, bytes, SYMBOLS_AT_ONCE * size) /
		    size);
	     first += got) {
		for (size_t i = 0; i < got; i++) {
			Elf64_Sym s = decode(out, bytes + i * size);

			if (is_function(s))
				index_add(&out->index, s.st_value, (uint32_t)(first + i));
		}
	}
	index_finish(&out->index);
}

void table_copy(struct reader *r, const struct layout *l, struct table *out)
{
	size_t allowance = MAX_COPIED_BYTES;

	*out = (struct table){ 0 };
	if (l->sections[SECTION_SYMTAB].size + l->sections[SECTION_STRTAB].size <= allowance) {
		table_read(r, l, SECTION_SYMTAB, out);
		if (section_load(r, &out->symbols, &allowance) &&
		    section_load(r, &out->texts, &allowance))
			return;
	}
	table_clear(out);
	out->index.partial = true;
}

static bool unpack(struct reader *r, const struct section *packed, uint8_t *out, size_t *size)
{
	lzma_stream stream = { .next_out = out, .avail_out = MAX_COPIED_BYTES };
	lzma_ret rc = lzma_stream_decoder(&stream, MAX_DECODER_BYTES, 0);
	uint8_t piece[16384];

	while (rc == LZMA_OK && stream.total_in < MAX_COPIED_BYTES) {
		stream.next_in = piece;
		stream.avail_in = section_read(r, packed, stream.total_in, piece, sizeof(piece));
		rc = lzma_code(&stream, LZMA_RUN);
	}
	*size = stream.total_out;
	lzma_end(&stream);
	return rc == LZMA_STREAM_END;
}

void table_unpack(struct reader *r, const struct layout *l, struct table *out)
{
	const struct section *packed = &l->sections[SECTION_MINI_DEBUG_INFO];
	g_autofree uint8_t *bytes = packed->size ? g_malloc(MAX_COPIED_BYTES) : NULL;
	struct reader inner = { .memory = bytes };
	AUTO_LAYOUT struct layout layout = { 0 };

	*out = (struct table){ .index.partial = bytes != NULL };
	if (!bytes || !unpack(r, packed, bytes, &inner.size) ||
	    !layout_read(&inner, inner.size, &layout))
		return;
	layout.base = l->base;
	table_copy(&inner, &layout, out);
}

/*
 * Among aliases, an exported one, so that a debug file does not change the name. Then as perf
 * chooses: a strong one, with few underscores.
 */
static uint32_t rank_of(struct reader *r, const struct table *t, Elf64_Sym s)
{
	char name[RANKED_BYTES + 1];
	uint32_t exported = ELF64_ST_BIND(s.st_info) != STB_LOCAL;
	uint32_t strong = ELF64_ST_BIND(s.st_info) != STB_WEAK;

	section_text(r, &t->texts, s.st_name, name, sizeof(name));
	return exported << 25 | strong << 24 | (uint32_t)(RANKED_BYTES - strspn(name, "_")) << 16 |
	       (uint32_t)(RANKED_BYTES - strlen(name));
}

static Elf64_Sym symbol_at(struct reader *r, const struct table *t, size_t i)
{
	uint8_t bytes[sizeof(Elf64_Sym)] = { 0 };

	section_read(r, &t->symbols, index_entry(&t->index, i) * symbol_bytes(t), bytes,
		     symbol_bytes(t));
	return decode(t, bytes);
}

bool table_find(struct reader *r, const struct table *t, uint64_t address, struct function *out)
{
	size_t end = index_count_to(&t->index, address);

	if (!end)
		return false;

	uint64_t start = index_address(&t->index, end - 1);
	size_t first = start ? index_count_to(&t->index, start - 1) : 0;
	Elf64_Sym best = symbol_at(r, t, first);

	for (size_t i = first + 1; i < MIN(end, first + MAX_ALIASES); i++) {
		Elf64_Sym alias = symbol_at(r, t, i);

		if (rank_of(r, t, alias) > rank_of(r, t, best))
			best = alias;
	}
	if (best.st_value != start || address - start >= best.st_size)
		return false;
	out->start = start;
	out->size = best.st_size;
	section_text(r, &t->texts, best.st_name, out->name, sizeof(out->name));
	return *out->name;
}

void table_clear(struct table *t)
{
	section_clear(&t->symbols);
	section_clear(&t->texts);
	index_clear(&t->index);
}
