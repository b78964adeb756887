#include "symbols/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/fd.h"
#include "base/text.h"
#include "symbols/sources.h"

#define MAX_NOTE_BYTES 65536
#define MAX_HEADERS 1024
#define MAX_BUILD_ID_BYTES 64
#define MAX_HASHED_BYTES (1 << 30)

struct segment {
	uint64_t offset, size, address;
};

char *build_id_in_notes(const void *notes, size_t len)
{
	for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= len;) {
		Elf64_Nhdr h;

		memcpy(&h, (const char *)notes + at, sizeof(h));

		size_t name = at + sizeof(h);
		size_t desc = name + (((size_t)h.n_namesz + 3) & ~(size_t)3);

		if (desc + h.n_descsz > len)
			break;
		if (h.n_type == NT_GNU_BUILD_ID && h.n_namesz == 4 && h.n_descsz > 1 &&
		    h.n_descsz <= MAX_BUILD_ID_BYTES &&
		    memcmp((const char *)notes + name, "GNU", 4) == 0)
			return text_hex((const char *)notes + desc, h.n_descsz);
		at = desc + (((size_t)h.n_descsz + 3) & ~(size_t)3);
	}
	return NULL;
}

static void read_program_headers(Elf *elf, struct image *image)
{
	GElf_Phdr h;

	for (int i = 0; i < MAX_HEADERS && gelf_getphdr(elf, i, &h); i++) {
		if (h.p_type == PT_LOAD && (h.p_flags & PF_X)) {
			struct segment s = { h.p_offset, h.p_filesz, h.p_vaddr };

			g_array_append_val(image->segments, s);
		} else if (h.p_type == PT_NOTE && !image->id && h.p_filesz <= MAX_NOTE_BYTES) {
			Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)h.p_offset, h.p_filesz,
							       ELF_T_BYTE);

			image->id = notes ? build_id_in_notes(notes->d_buf, notes->d_size) : NULL;
		}
	}
}

static void read_debug_symbols(struct image *image, const char *debug_dir)
{
	g_autofree char *path =
		g_strdup_printf("%s/.build-id/%.2s/%s.debug", debug_dir, image->id, image->id + 2);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	g_autoptr(Elf) elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);

	if (elf)
		add_symbol_table(elf, SHT_SYMTAB, image->symbols);
}

/* Each source may add only where the better ones before it know of no function. */
static void fill_gaps(Elf *elf, struct symtab *symbols)
{
	static void (*const sources[])(Elf *, struct symtab *) = { add_go_functions, add_plt_stubs,
								   add_unwind_ranges };

	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
		struct symtab *more = symtab_new();

		sources[i](elf, more);
		symtab_finish(more, 0);
		symtab_fill(symbols, more);
		symtab_free(more);
	}
}

static int from_elf(Elf *elf, const char *debug_dir, struct image **out, struct error *err)
{
	if (!elf || elf_kind(elf) != ELF_K_ELF)
		return error_set(err, -ENOEXEC, "not an ELF file");

	struct image *image = g_new0(struct image, 1);

	image->symbols = symtab_new();
	image->segments = ARRAY_OF(struct segment);
	read_program_headers(elf, image);
	if (!add_symbol_table(elf, SHT_SYMTAB, image->symbols)) {
		add_symbol_table(elf, SHT_DYNSYM, image->symbols);
		add_mini_debug_info(elf, image->symbols);
		if (debug_dir && image->id)
			read_debug_symbols(image, debug_dir);
	}
	symtab_finish(image->symbols, 0);
	fill_gaps(elf, image->symbols);
	*out = image;
	return 0;
}

static char *content_id(uint64_t hash)
{
	return g_strdup_printf("xxh3:%016" PRIx64, hash);
}

static uint64_t hash_file(int fd)
{
	char block[16384];
	uint64_t hash = 0;
	ssize_t n;

	for (off_t at = 0; at < MAX_HASHED_BYTES && (n = pread(fd, block, sizeof(block), at)) > 0;
	     at += n)
		hash = XXH3_64bits_withSeed(block, (size_t)n, hash);
	return hash;
}

int image_read(int fd, const char *debug_dir, struct image **out, struct error *err)
{
	elf_version(EV_CURRENT);

	/* Not mapped: a file that shrinks meanwhile would raise SIGBUS. */
	g_autoptr(Elf) elf = elf_begin(fd, ELF_C_READ, NULL);
	int rc = from_elf(elf, debug_dir, out, err);

	if (rc == 0 && !(*out)->id)
		(*out)->id = content_id(hash_file(fd));
	return rc;
}

int image_from_memory(void *data, size_t len, struct image **out, struct error *err)
{
	elf_version(EV_CURRENT);

	g_autoptr(Elf) elf = elf_memory(data, len);
	int rc = from_elf(elf, NULL, out, err);

	if (rc == 0 && !(*out)->id)
		(*out)->id = content_id(XXH3_64bits(data, len));
	return rc;
}

uint64_t image_address(const struct image *image, uint64_t file_offset)
{
	ARRAY_EACH(const struct segment, s, image->segments) {
		if (file_offset - s->offset < s->size)
			return s->address + (file_offset - s->offset);
	}
	return file_offset;
}

bool image_function(const struct image *image, int fd, uint64_t address, struct function *out)
{
	const char *name = symtab_find(image->symbols, address, &out->start);

	g_strlcpy(out->name, name ? name : "", sizeof(out->name));
	return name != NULL;
}

void image_free(struct image *image)
{
	if (!image)
		return;
	symtab_free(image->symbols);
	g_array_unref(image->segments);
	g_free(image->id);
	g_free(image);
}
