#include "collector/names/extract.h"

#include <gelf.h>
#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "batch/batch.h"
#include "symbols/image.h"
#include "symbols/lines.h"

#define MAX_TEXT_BYTES (1 << 30)

struct stretch {
	uint64_t start, size;
};

struct extraction {
	int fd;
	const struct image *image;
	GArray *code;          /* struct stretch: the sections that hold instructions */
	struct intern *starts; /* numbers the entries */
	GArray *entries;       /* struct index_entry */
	GString *texts;
	GHashTable *files; /* a path to its offset in texts */
};

/* Spelled as a batch would have it, or it would not merge with the rows that agents named. */
static uint32_t add_text(struct extraction *x, const char *text)
{
	g_autofree char *valid = text_valid_within(text, SIZE_MAX, BATCH_MAX_TEXT);
	size_t offset = x->texts->len;

	if (offset > MAX_TEXT_BYTES)
		return 0;
	g_string_append_len(x->texts, valid, (gssize)strlen(valid) + 1);
	return (uint32_t)offset;
}

static struct index_entry *add_function(struct extraction *x, struct stretch at, const char *name)
{
	bool added;
	uint32_t number = intern_add(x->starts, &at.start, sizeof(at.start), &added);

	if (added) {
		g_autofree char *cut = g_strndup(name, strnlen(name, BATCH_MAX_TEXT));
		g_autofree char *plain = demangle(cut);
		struct index_entry e = { .start = at.start, .name = add_text(x, plain) };

		g_array_append_val(x->entries, e);
	}

	struct index_entry *e = ARRAY_AT(x->entries, struct index_entry, number);
	e->size = (uint32_t)CLAMP(at.size, MAX(e->size, 1), UINT32_MAX);
	return e;
}

static void set_line(struct extraction *x, struct index_entry *e, struct source_line at)
{
	if (!at.file)
		return;

	uint32_t *offset = g_hash_table_lookup(x->files, at.file);
	if (!offset) {
		offset = g_new(uint32_t, 1);
		*offset = add_text(x, at.file);
		g_hash_table_insert(x->files, g_strdup(at.file), offset);
	}
	e->file = *offset;
	e->line = at.line;
}

static bool is_named(const struct extraction *x, uint64_t address, struct function *f)
{
	return image_function(x->image, x->fd, address, f) && *f->name;
}

/* The table says where to look, and the image chooses among aliases as the agent's does. */
static void add_symbols(struct extraction *x, Elf_Scn *table)
{
	Elf_Data *data = elf_getdata(table, NULL);
	struct function f;
	GElf_Sym sym;

	for (int i = 0; data && gelf_getsym(data, i, &sym); i++) {
		if (sym.st_shndx != SHN_UNDEF && GELF_ST_TYPE(sym.st_info) != STT_TLS &&
		    GELF_ST_TYPE(sym.st_info) != STT_OBJECT && is_named(x, sym.st_value, &f) &&
		    f.start == sym.st_value)
			add_function(x, (struct stretch){ f.start, sym.st_size }, f.name);
	}
}

static void read_sections(struct extraction *x)
{
	Elf *elf = elf_begin(x->fd, ELF_C_READ_MMAP, NULL);
	GElf_Shdr h;

	for (Elf_Scn *s = NULL; (s = elf_nextscn(elf, s)) && gelf_getshdr(s, &h);) {
		struct stretch code = { h.sh_addr, h.sh_size };

		if (h.sh_type == SHT_SYMTAB || h.sh_type == SHT_DYNSYM)
			add_symbols(x, s);
		else if (h.sh_flags & SHF_EXECINSTR)
			g_array_append_val(x->code, code);
	}
	elf_end(elf);
}

static bool is_code(const struct extraction *x, uint64_t address)
{
	ARRAY_EACH(const struct stretch, s, x->code) {
		if (address - s->start < s->size)
			return true;
	}
	return false;
}

static void add_from_dwarf(void *ctx, const struct source_function *s)
{
	struct extraction *x = ctx;
	struct function f;

	if (!is_code(x, s->start))
		return;

	bool named = is_named(x, s->start, &f);
	if (named ? f.start != s->start : !s->name || !*s->name)
		return;

	struct index_entry *e =
		add_function(x, (struct stretch){ s->start, s->size }, named ? f.name : s->name);
	/* Where the linker folded equal functions into one, the line must go with the name. */
	if (!e->file || (named && g_strcmp0(f.name, s->name) == 0))
		set_line(x, e, s->at);
}

static enum index_dwarf read_dwarf(struct extraction *x, int supplement_fd)
{
	g_autoptr(Lines) lines = lines_open(x->fd, supplement_fd);

	if (!lines)
		return INDEX_DWARF_UNREADABLE;
	lines_each_function(lines, add_from_dwarf, x);
	ARRAY_EACH(struct index_entry, e, x->entries) {
		if (!e->file)
			set_line(x, e, lines_at(lines, e->start));
	}
	return g_hash_table_size(x->files) ? INDEX_DWARF_READ : INDEX_DWARF_UNREADABLE;
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct index_entry *)a)->start,
		       ((const struct index_entry *)b)->start);
}

static bool write_index(struct extraction *x, struct index_header *h, FILE *out)
{
	g_array_sort(x->entries, by_start);
	memcpy(h->magic, INDEX_MAGIC, sizeof(h->magic));
	h->functions = x->entries->len;
	ARRAY_EACH(const struct index_entry, e, x->entries)
		h->with_lines += e->file != 0;
	fwrite(h, sizeof(*h), 1, out);
	if (h->functions)
		fwrite(x->entries->data, sizeof(struct index_entry), h->functions, out);
	fwrite(x->texts->str, 1, x->texts->len, out);
	return fflush(out) == 0 && !ferror(out);
}

bool extract_index(int fd, int supplement_fd, bool use_dwarf, FILE *out)
{
	struct debug_file file = debug_file_survey(fd);
	g_autoptr(Image) image = NULL;
	struct error unused;

	if (image_read(fd, NULL, &image, &unused) < 0)
		return false;

	g_autoptr(GArray) code = ARRAY_OF(struct stretch);
	g_autoptr(Intern) starts = intern_new();
	g_autoptr(GArray) entries = ARRAY_OF(struct index_entry);
	g_autoptr(GString) texts = g_string_new_len("", 1);
	g_autoptr(GHashTable) files =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct extraction x = { fd, image, code, starts, entries, texts, files };
	struct index_header h = { 0 };

	read_sections(&x);
	g_strlcpy(h.supplement, file.supplement, sizeof(h.supplement));
	if (!file.has_dwarf)
		h.dwarf = INDEX_DWARF_ABSENT;
	else if (*file.supplement && supplement_fd < 0)
		h.dwarf = INDEX_DWARF_WAITING;
	else
		h.dwarf = use_dwarf ? read_dwarf(&x, supplement_fd) : INDEX_DWARF_UNREADABLE;
	return write_index(&x, &h, out);
}
