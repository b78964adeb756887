/* Symbols, processes, and the two together on this very process. */
#include <unistd.h>

#include "agent/builder.h"
#include "agent/process/procfs.h"
#include "symbols/image.h"
#include "symbols/kallsyms.h"
#include "tests/unit/fixtures.h"

static void an_address_between_functions_has_no_name(void **state)
{
	struct symtab *t = symtab_new();
	uint64_t start = 0;

	symtab_add(t, 0x200, 0x10, "second", 0);
	symtab_add(t, 0x100, 0x10, "alias", 1);
	symtab_add(t, 0x100, 0x10, "first", 2);
	symtab_finish(t, 0);
	assert_null(symtab_find(t, 0xff, &start));
	assert_string_equal(symtab_find(t, 0x10f, &start), "first");
	assert_int_equal(start, 0x100);
	assert_null(symtab_find(t, 0x110, &start));
	assert_null(symtab_find(t, 0x210, &start));
	symtab_free(t);
}

static void a_lesser_source_fills_only_the_gaps(void **state)
{
	struct symtab *t = symtab_new(), *more = symtab_new();
	uint64_t start = 0;

	symtab_add(t, 0x200, 0x100, "known", 0);
	symtab_finish(t, 0);
	symtab_add(more, 0x100, 0x100, "", 0);
	symtab_add(more, 0x180, 0x81, "runs into it", 0);
	symtab_add(more, 0x200, 0x10, "twin", 0);
	symtab_add(more, 0x2ff, 0x10, "starts in it", 0);
	symtab_add(more, 0x300, 0x8, "after", 0);
	symtab_finish(more, 0);
	symtab_fill(t, more);
	assert_string_equal(symtab_find(t, 0x1ff, &start), "");
	assert_int_equal(start, 0x100);
	assert_string_equal(symtab_find(t, 0x200, &start), "known");
	assert_string_equal(symtab_find(t, 0x2ff, &start), "known");
	assert_string_equal(symtab_find(t, 0x300, &start), "after");
	assert_null(symtab_find(t, 0x308, &start));
	symtab_free(t);
	symtab_free(more);
}

static void demangles_cpp_and_both_rust_schemes(void **state)
{
	const char *const cases[][2] = {
		{ "_ZN4shop4Cart3addEi", "shop::Cart::add(int)" },
		{ "_ZN4shop4cart3add17h0123456789abcdefE", "shop::cart::add" },
		{ "_RNvNtCs1234_4shop4cart3add", "shop::cart::add" },
		{ "_ZdlPv@plt", "operator delete(void*)@plt" },
		{ "main", "main" },
		{ "f", "f" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *name = demangle(cases[i][0]);

		assert_string_equal(name, cases[i][1]);
	}
}

static GPtrArray *parse_kallsyms(const char *text)
{
	FILE *file = fmemopen((void *)text, strlen(text), "r");
	GPtrArray *parts = kallsyms_parse(file);

	fclose(file);
	return parts;
}

static void kernel_names_stop_where_the_text_does(void **state)
{
	g_autoptr(GPtrArray) hidden = parse_kallsyms("0000000000000000 T _stext\n");
	g_autoptr(GPtrArray) parts = parse_kallsyms("ffffffff81000000 T _stext\n"
						    "ffffffff81000100 t schedule\n"
						    "ffffffff81000200 T _etext\n"
						    "ffffffff82000000 D jiffies\n"
						    "ffffffffc0001000 t xfs_read\t[xfs]\n"
						    "ffffffffc0900000 t bpf_prog_1\t[bpf]\n");
	const struct kernel_part *core = parts->pdata[0], *xfs = parts->pdata[1];
	uint64_t start;

	assert_int_equal(hidden->len, 0);
	assert_int_equal(parts->len, 2);
	assert_string_equal(symtab_find(core->symbols, 0xffffffff810001ff, &start), "schedule");
	assert_int_equal(start - core->base, 0x100);
	assert_null(symtab_find(core->symbols, 0xffffffff81000300, &start));
	assert_string_equal(xfs->module, "xfs");
	assert_string_equal(symtab_find(xfs->symbols, 0xffffffffc0001040, &start), "xfs_read");
	assert_null(symtab_find(xfs->symbols, 0xffffffffc0900000, &start));
}

static void a_damaged_elf_file_is_read_or_refused(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(5);
	g_autofree char *good = NULL;
	size_t len;
	int refused = 0, rounds = 1000;

	assert_true(g_file_get_contents("/bin/true", &good, &len, NULL));
	for (int round = 0; round < rounds; round++) {
		g_autofree char *bad = g_memdup2(good, len);
		g_autoptr(Image) image = NULL;
		struct error err;

		/* The headers are at the two ends. */
		for (int n = 0; n < 40; n++) {
			size_t at = (size_t)g_rand_int_range(rand, 0, 2048);

			bad[n % 2 ? at : len - 1 - at] = (char)g_rand_int(rand);
		}
		if (image_from_memory(bad, len, &image, &err) < 0)
			refused++;
		else
			assert_non_null(image->id);
	}
	assert_in_range(refused, 1, rounds / 2);
}

RUN_TESTS(TEST(an_address_between_functions_has_no_name), TEST(a_lesser_source_fills_only_the_gaps),
	  TEST(demangles_cpp_and_both_rust_schemes), TEST(kernel_names_stop_where_the_text_does),
	  TEST(a_damaged_elf_file_is_read_or_refused))
