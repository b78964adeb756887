#include <unistd.h>

#include "agent/names/allowance.h"
#include "agent/names/bpf_code.h"
#include "agent/names/files.h"
#include "agent/names/kernel.h"
#include "agent/names/skid.h"
#include "symbols/image.h"
#include "symbols/index.h"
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

/* Each level of P<T, T> doubles it. */
static void a_name_that_would_spell_out_to_terabytes_is_cut(void **state)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	g_autoptr(GString) mangled = g_string_new("_Z1f1PIiiE");

	for (int level = 0; level < 35; level++)
		g_string_append_printf(mangled, "S_IS%c_S%c_E", digits[level], digits[level]);

	g_autofree char *name = demangle(mangled->str);
	assert_true(g_str_has_prefix(name, "f(P<int, int>, P<P<int, int>, P<int, int> >, "));
	assert_int_equal(strlen(name), FUNCTION_MAX_NAME);
}

static struct kallsyms parse_kallsyms(const char *text)
{
	FILE *file = fmemopen((void *)text, strlen(text), "r");
	struct kallsyms listed = kallsyms_parse(file);

	fclose(file);
	return listed;
}

static void kernel_names_stop_where_the_text_does(void **state)
{
	struct kallsyms hidden = parse_kallsyms("0000000000000000 T _stext\n");
	struct kallsyms k = parse_kallsyms("ffffffff81000000 T _stext\n"
					   "ffffffff81000100 t schedule\n"
					   "ffffffff81000200 T _etext\n"
					   "ffffffff82000000 b vmap_area_lock\n"
					   "ffffffffc0001000 t xfs_read\t[xfs]\n"
					   "ffffffffc0900000 t bpf_prog_1\t[bpf]\n");
	const struct kernel_part *core = k.parts->pdata[0], *xfs = k.parts->pdata[1];
	uint64_t start;

	assert_int_equal(hidden.parts->len, 0);
	assert_int_equal(k.parts->len, 2);
	assert_string_equal(symtab_find(core->symbols, 0xffffffff810001ff, &start), "schedule");
	assert_int_equal(start - core->base, 0x100);
	assert_null(symtab_find(core->symbols, 0xffffffff81000300, &start));
	assert_string_equal(xfs->module, "xfs");
	assert_string_equal(symtab_find(xfs->symbols, 0xffffffffc0001040, &start), "xfs_read");
	assert_null(symtab_find(xfs->symbols, 0xffffffffc0900000, &start));
	assert_string_equal(symtab_find(k.bpf, 0xffffffffc0900000, &start), "bpf_prog_1");
	assert_int_equal(k.vmap_lock, 0xffffffff82000000);
	kallsyms_clear(&hidden);
	kallsyms_clear(&k);
}

static void knows_the_kernels_that_a_copy_can_hang(void **state)
{
	assert_false(kernel_copy_can_hang("5.15.0-91-generic", "#101-Ubuntu SMP"));
	assert_true(kernel_copy_can_hang("5.19.0-50-generic", "#50-Ubuntu SMP"));
	assert_true(kernel_copy_can_hang("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
	assert_false(
		kernel_copy_can_hang("6.1.0-37-amd64", "#1 SMP Debian 6.1.140-1 (2025-05-22)"));
	assert_false(kernel_copy_can_hang("6.1.36", "#1 SMP"));
	assert_true(kernel_copy_can_hang("6.2.0-39-generic", "#40-Ubuntu SMP"));
	assert_false(kernel_copy_can_hang("6.12.3", "#1 SMP"));
}

static void slow_files_get_a_tenth_of_the_time_and_cost_others_nothing(void **state)
{
	struct allowance a = { 0 };
	int64_t spent_ns = 0;

	for (int64_t now_ns = 0; now_ns < 1000 * SECOND; now_ns += 100 * MS) {
		if (allowance_refuses(&a, 1000, 7, false, now_ns)) {
			assert_true(allowance_refuses(&a, 1000, 8, true, now_ns));
			assert_false(allowance_refuses(&a, 1000, 8, false, now_ns));
			assert_false(allowance_refuses(&a, 1001, 7, true, now_ns));
			assert_false(allowance_charge(&a, 1000, 8, MS, 10 * MS, now_ns));
			continue;
		}
		assert_true(allowance_charge(&a, 1000, 7, 100 * MS, 10 * MS, now_ns));
		spent_ns += 100 * MS;
	}
	assert_in_range(spent_ns, 100 * SECOND, 104 * SECOND);
}

static void a_bpf_program_s_name_goes_with_it(void **state)
{
	struct kallsyms none = kallsyms_parse(NULL);
	struct bpf_code *code = bpf_code_new(none.bpf);
	uint64_t start;

	bpf_code_apply(code, &(struct change){ .start = 100, .end = 200, .name = "first" });
	bpf_code_apply(code, &(struct change){ .start = 200, .end = 300, .name = "second" });
	assert_string_equal(bpf_code_find(code, 199, &start), "first");
	assert_null(bpf_code_find(code, 300, &start));
	bpf_code_apply(code, &(struct change){ .start = 200, .end = 300, .name = "" });
	bpf_code_apply(code, &(struct change){ .start = 150, .end = 160, .name = "third" });
	assert_null(bpf_code_find(code, 200, &start));
	assert_null(bpf_code_find(code, 100, &start));
	assert_string_equal(bpf_code_find(code, 159, &start), "third");
	bpf_code_free(code);
	kallsyms_clear(&none);
}

static void a_long_index_is_sorted_and_an_overfull_one_says_so(void **state)
{
	const uint32_t n = 100000;
	struct index x;

	index_init(&x, 0x1000, n);
	for (uint32_t i = 0; i <= n; i++)
		index_add(&x, 0x1000 + 16 * (i * UINT64_C(7919) % n), i);
	index_finish(&x);
	assert_true(x.partial);
	for (uint32_t i = 0; i < n; i++) {
		assert_int_equal(index_count_to(&x, 0x1000 + 16 * (uint64_t)i + 15), i + 1);
		assert_int_equal(index_entry(&x, i) * UINT64_C(7919) % n, i);
	}
	index_clear(&x);
}

static void a_file_that_was_read_while_memory_was_tight_is_read_again(void **state)
{
	struct processes *table = processes_new();
	struct files *files = files_new();
	struct seeker who = { { 0, (uint32_t)getpid() }, getuid() };

	processes_scan(table);
	who.alive_ns = monotonic_ns();

	struct backing *own =
		mappings_at(processes_find(table, who.pids[1])->mappings, (uintptr_t)files_new)
			->own;
	files_limit(files, 64);
	assert_true(files_image(files, &who, own)->partial);
	files_limit(files, 16 << 20);
	assert_false(files_image(files, &who, own)->partial);
	files_free(files);
	processes_free(table);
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

static void assert_undone(const char *stack, char exact, const char *expected)
{
	struct frame frames[8], at = { "", "m", (uint64_t)exact, .kernel = g_ascii_isupper(exact) };
	char names[G_N_ELEMENTS(frames) + 1] = "";

	for (size_t i = 0; stack[i]; i++)
		frames[i] = (struct frame){ "", "m", (uint64_t)stack[i],
					    .kernel = g_ascii_isupper(stack[i]) };
	for (size_t i = skid_undo(frames, strlen(stack), &at); i-- > 0;)
		names[i] = (char)frames[i].start;
	assert_string_equal(names, expected);
}

/* A letter is a function, the innermost first, and a capital one is the kernel's. */
static void a_precise_address_takes_the_stack_back_over_the_skid(void **state)
{
	assert_undone("cba", 'c', "cba");
	assert_undone("cba", 'b', "ba");
	assert_undone("cba", 'd', "dcba");
	assert_undone("LKcba", 'c', "cba");
	assert_undone("cba", 'K', "Kcba");
	assert_undone("fedcba", 'a', "afedcba");
}

RUN_TESTS(TEST(a_file_that_was_read_while_memory_was_tight_is_read_again),
	  TEST(a_precise_address_takes_the_stack_back_over_the_skid),
	  TEST(an_address_between_functions_has_no_name),
	  TEST(a_name_that_would_spell_out_to_terabytes_is_cut),
	  TEST(slow_files_get_a_tenth_of_the_time_and_cost_others_nothing),
	  TEST(knows_the_kernels_that_a_copy_can_hang), TEST(a_bpf_program_s_name_goes_with_it),
	  TEST(a_long_index_is_sorted_and_an_overfull_one_says_so),
	  TEST(demangles_cpp_and_both_rust_schemes), TEST(kernel_names_stop_where_the_text_does),
	  TEST(a_damaged_elf_file_is_read_or_refused))
