/* Finding a frame description. libdw would need the whole section in memory for that. */
#include "symbols/eh_frame.h"

#include <dwarf.h>
#include <string.h>

#define FORMAT_MASK 0x0f
#define BASE_MASK 0x70
#define MAX_RECORD_BYTES (128 << 10)
#define MAX_COMMON_BYTES 256
#define MAX_SCANNED_BYTES (8 << 20)
#define MIN_FDE_BYTES 16
/* Version 1, a pointer relative to itself, a count, and pairs that are relative to the header. */
#define USUAL_HEADER                                                                               \
	(1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | DW_EH_PE_udata4 << 16 |                     \
	 (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24)
#define HEADER_COUNT_AT 8
#define HEADER_TABLE_AT 12
#define HEADER_ENTRY_BYTES 8
/* So that a search of the file needs one block, or two. */
#define ENTRIES_PER_LANDMARK (READER_BLOCK_BYTES / 2 / HEADER_ENTRY_BYTES)
#define MAX_LANDMARKS 4096

static uint64_t read_encoded(struct cursor *c, uint64_t encoding, size_t word)
{
	static const uint8_t sizes[8] = {
		[DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8
	};
	uint64_t format = encoding & FORMAT_MASK & ~DW_EH_PE_signed;
	uint64_t here = c->section->address + c->at;
	size_t bytes = format == DW_EH_PE_absptr ? word : sizes[format];
	uint64_t number = bytes ? cursor_number(c, bytes) : cursor_uleb(c);

	if (bytes && (encoding & DW_EH_PE_signed))
		number = (uint64_t)sign_extend(number, 8 * bytes);
	/* Linkers leave a zero where they dropped the function. */
	return number && (encoding & BASE_MASK) == DW_EH_PE_pcrel ? number + here : number;
}

/* Narrows c to the record that starts where it is. */
static bool enter_record(struct cursor *c, uint64_t most)
{
	uint64_t len = cursor_number(c, 4);

	c->end = c->at + len;
	return len && len <= most;
}

/* Reads the common part (CIE) into out, and says how its FDEs write addresses. */
static bool read_common(struct cursor c, size_t word, struct fde *out, uint64_t *encoding,
			bool *augmented)
{
	char letters[8];

	if (!enter_record(&c, MAX_COMMON_BYTES) || cursor_number(&c, 4) != 0)
		return false;

	uint64_t version = cursor_number(&c, 1);
	section_text(c.reader, c.section, c.at, letters, sizeof(letters));
	c.at += strlen(letters) + 1;
	out->code_unit = cursor_uleb(&c);
	out->data_unit = cursor_sleb(&c);
	out->link = version == 1 ? cursor_number(&c, 1) : cursor_uleb(&c);
	out->is_signal = strchr(letters, 'S') != NULL;
	*encoding = DW_EH_PE_absptr;
	*augmented = *letters == 'z';

	/* Each letter after the z has its own data. */
	uint64_t data_bytes = *augmented ? cursor_uleb(&c) : 0;
	out->programs[0].at = c.at + data_bytes;
	out->programs[0].end = c.end;
	for (const char *letter = letters + *augmented; *letter; letter++) {
		if (*letter == 'R')
			*encoding = cursor_number(&c, 1);
		else if (*letter == 'L')
			cursor_number(&c, 1);
		else if (*letter == 'P')
			read_encoded(&c, cursor_number(&c, 1), word);
		else if (!strchr("SBG", *letter))
			return false;
	}
	return !c.overrun && (*encoding & BASE_MASK) <= DW_EH_PE_pcrel;
}

static bool read_fde(struct reader *r, const struct eh_frame *e, uint64_t at, struct fde *out)
{
	struct cursor c = { r, &e->frames, at, e->frames.size }, common = c;
	uint64_t encoding;
	bool augmented;

	if (!enter_record(&c, MAX_RECORD_BYTES))
		return false;
	common.at = c.at;

	uint64_t back = cursor_number(&c, 4);
	common.at -= back;
	if (!back || !read_common(common, e->word, out, &encoding, &augmented))
		return false;
	out->start = read_encoded(&c, encoding, e->word);
	out->size = read_encoded(&c, encoding & FORMAT_MASK, e->word);

	uint64_t data_bytes = augmented ? cursor_uleb(&c) : 0;
	out->programs[1].at = c.at + data_bytes;
	out->programs[1].end = c.end;
	return !c.overrun && out->start && out->size;
}

/* Static programs often have no table. */
static void index_frames(struct reader *r, uint64_t base, struct eh_frame *e)
{
	uint64_t end = MIN(e->frames.size, MAX_SCANNED_BYTES);
	struct fde fde;

	index_init(&e->index, base, end / MIN_FDE_BYTES);
	e->index.partial = end < e->frames.size;
	for (uint64_t at = 0, len; at < end && (len = section_number(r, &e->frames, at, 4));
	     at += 4 + len)
		if (read_fde(r, e, at, &fde))
			index_add(&e->index, fde.start, (uint32_t)at);
	index_finish(&e->index);
}

/* An entry of the linker's table is the function's address, and then its FDE's. */
static uint64_t header_address(struct reader *r, const struct eh_frame *e, uint64_t i, size_t field)
{
	uint64_t at = HEADER_TABLE_AT + i * HEADER_ENTRY_BYTES + 4 * field;

	return e->header.address + (uint64_t)sign_extend(section_number(r, &e->header, at, 4), 32);
}

void eh_frame_read(struct reader *r, const struct layout *l, struct eh_frame *out)
{
	const struct section *header = &l->sections[SECTION_EH_FRAME_HDR];

	*out = (struct eh_frame){ l->sections[SECTION_EH_FRAME], .word = l->word };
	if (header->size >= HEADER_TABLE_AT && section_number(r, header, 0, 4) == USUAL_HEADER) {
		out->header = *header;
		out->entries = MIN(section_number(r, header, HEADER_COUNT_AT, 4),
				   (header->size - HEADER_TABLE_AT) / HEADER_ENTRY_BYTES);
		out->stride = MAX(ENTRIES_PER_LANDMARK, out->entries / MAX_LANDMARKS + 1);
		out->landmarks = g_new0(uint64_t, out->entries / out->stride + 1);
	} else {
		index_frames(r, l->base, out);
	}
}

/* Every search starts with the same few entries, which would each take a read of the file. */
static uint64_t function_at(struct reader *r, const struct eh_frame *e, uint64_t i)
{
	uint64_t *landmark = i % e->stride ? NULL : &e->landmarks[i / e->stride];
	uint64_t address = landmark && *landmark ? *landmark : header_address(r, e, i, 0);

	if (landmark && !r->failed)
		*landmark = address;
	return address;
}

bool eh_frame_find(struct reader *r, const struct eh_frame *e, uint64_t address, struct fde *out)
{
	uint64_t low = 0, high = e->entries, indexed = index_count_to(&e->index, address);

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (middle - middle % e->stride >= low)
			middle -= middle % e->stride;
		if (function_at(r, e, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low && !indexed)
		return false;

	uint64_t at = low ? header_address(r, e, low - 1, 1) - e->frames.address
			  : index_entry(&e->index, indexed - 1);
	return read_fde(r, e, at, out) && address >= out->start && address - out->start < out->size;
}

void eh_frame_clear(struct eh_frame *e)
{
	section_clear(&e->frames);
	section_clear(&e->header);
	index_clear(&e->index);
	g_free(e->landmarks);
}
