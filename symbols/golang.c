/* The table is a header, then each function's start and where its record is. */
#include "symbols/golang.h"

#include <elf.h>

#define MAGIC_1_16 0xfffffffa
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define QUANTUM_AT 6
#define POINTER_SIZE_AT 7
#define WORDS_AT 8
#define MODULE_LOWEST_WORD 20
#define MODULE_TEXT_WORD 22
#define RECORD_FRAME_SIZES_AT 12 /* after the start */
#define MAX_SEARCHED_BYTES (64 << 20)
#define MAX_FRAME_SIZES_BYTES (64 << 10)

/* In a position-independent file, only the loader may have been told an address. */
static uint64_t pointer_at(struct reader *r, const struct layout *l, const struct section *s,
			   size_t index)
{
	uint64_t offset = index * l->word, pointer = section_number(r, s, offset, l->word);

	for (enum section_name i = SECTION_RELA_DYN; s->size && i <= SECTION_RELA; i++) {
		const struct section *list = &l->sections[i];

		for (uint64_t at = 0; !pointer && at < MIN(list->size, MAX_SEARCHED_BYTES);
		     at += sizeof(Elf64_Rela))
			if (section_number(r, list, at, 8) == s->address + offset)
				pointer = section_number(r, list,
							 at + offsetof(Elf64_Rela, r_addend), 8);
	}
	return pointer;
}

/*
 * Starts count from Go's own code, which is not at the start of .text if a C linker made the file.
 * From Go 1.26 on, only the runtime's description of the module says where it is.
 */
static uint64_t find_base(struct reader *r, const struct layout *l, const struct section *table)
{
	const struct section *module = &l->sections[SECTION_GO_MODULE];
	uint64_t text = pointer_at(r, l, module, MODULE_TEXT_WORD);

	/* The lowest function is at the start of the text, unless the layout has changed. */
	if (text && text == pointer_at(r, l, module, MODULE_LOWEST_WORD) &&
	    pointer_at(r, l, module, 0) == table->address)
		return text;
	return pointer_at(r, l, table, WORDS_AT / l->word + 2);
}

/* A C linker merges the table of a position-independent file into its other data. */
static struct section find_table(struct reader *r, const struct layout *l)
{
	struct section s = l->sections[SECTION_GO_TABLE];

	if (!s.size)
		s = l->sections[SECTION_GO_PIE_TABLE];
	if (s.size || !l->sections[SECTION_GO_BUILD_INFO].size)
		return s;
	s = l->sections[SECTION_DATA_REL_RO];
	for (uint64_t at = 0; at < MIN(s.size, MAX_SEARCHED_BYTES); at += 8) {
		uint64_t magic = section_number(r, &s, at, 6);

		if ((magic == MAGIC_1_16 || magic == MAGIC_1_18 || magic == MAGIC_1_20) &&
		    section_number(r, &s, at + POINTER_SIZE_AT, 1) == 8)
			return (struct section){ s.offset + at, s.size - at, s.address + at };
	}
	return (struct section){ 0 };
}

void go_table_read(struct reader *r, const struct layout *l, struct go_table *out)
{
	struct go_table t = { find_table(r, l) };
	uint64_t magic = section_number(r, &t.s, 0, 4);
	size_t word = l->word;
	bool relative = magic == MAGIC_1_18 || magic == MAGIC_1_20;

	*out = (struct go_table){ 0 };
	if ((!relative && magic != MAGIC_1_16) ||
	    section_number(r, &t.s, POINTER_SIZE_AT, 1) != word)
		return;
	t.field_bytes = relative ? 4 : word;
	t.functions = section_number(r, &t.s, WORDS_AT, word);
	t.base = relative ? find_base(r, l, &t.s) : 0;
	t.names_at = section_number(r, &t.s, WORDS_AT + (2 + relative) * word, word);
	t.values_at = section_number(r, &t.s, WORDS_AT + (5 + relative) * word, word);
	t.list_at = section_number(r, &t.s, WORDS_AT + (6 + relative) * word, word);
	if (t.functions < t.s.size / (2 * t.field_bytes) && (!relative || t.base))
		*out = t;
}

/* Pairs of varints: how the frame's size changes, zigzag-coded, and for how much code it holds. */
static struct step find_frame_size(struct reader *r, const struct go_table *t, uint64_t record,
				   uint64_t offset)
{
	uint64_t list =
		section_number(r, &t->s, record + t->field_bytes + RECORD_FRAME_SIZES_AT, 4);
	struct cursor c = { r, &t->s, t->values_at + list,
			    t->values_at + list + MAX_FRAME_SIZES_BYTES };
	uint64_t quantum = section_number(r, &t->s, QUANTUM_AT, 1), size = UINT64_MAX, end = 0;

	for (uint64_t change; list && (change = cursor_uleb(&c));) {
		size += (change >> 1) ^ -(change & 1);
		end += cursor_uleb(&c) * quantum;
		if (offset < end)
			return (struct step){ STEP_FRAMED, .offset = (int32_t)size };
	}
	return (struct step){ STEP_UNKNOWN };
}

/* Under the last two, the scheduler runs, and what called them may have gone on elsewhere. */
static bool is_root(const char *name)
{
	static const char *const roots[] = { "runtime.goexit",    "runtime.mstart",
					     "runtime.rt0_go",    "runtime.mcall",
					     "runtime.morestack", NULL };

	return g_strv_contains(roots, name);
}

bool go_table_find(struct reader *r, const struct go_table *t, uint64_t address,
		   struct function *out, struct step *step)
{
	/* The list has one more entry, for the end of the last function. */
	uint64_t low = 0, high = t->functions + 1, offset = address - t->base;
	size_t n = t->field_bytes;

	while (t->functions && low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (section_number(r, &t->s, t->list_at + 2 * n * middle, n) <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0 || low > t->functions || address < t->base)
		return false;

	uint64_t entry = t->list_at + 2 * n * (low - 1), start = section_number(r, &t->s, entry, n);
	uint64_t record = t->list_at + section_number(r, &t->s, entry + n, n);

	/* A record repeats its function's start, which shows that the layout is as we think. */
	if (section_number(r, &t->s, record, n) != start || start > offset)
		return false;
	out->start = t->base + start;
	section_text(r, &t->s, t->names_at + section_number(r, &t->s, record + n, 4), out->name,
		     sizeof(out->name));
	*step = is_root(out->name) ? (struct step){ STEP_ROOT }
				   : find_frame_size(r, t, record, offset - start);
	return true;
}
