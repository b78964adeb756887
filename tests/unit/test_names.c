/* Symbols, processes, and the two together on this very process. */
#include <unistd.h>

#include "agent/builder.h"
#include "agent/process/procfs.h"
#include "symbols/image.h"
#include "symbols/kallsyms.h"
#include "tests/unit/fixtures.h"

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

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

static void services_come_from_units_and_containers(void **state)
{
	const char *const cases[][3] = {
		{ "0::/system.slice/redis-server.service\n", "redis-server", "" },
		{ "3:cpu:/system.slice\n1:name=systemd:/system.slice/a@b.service/sub\n0::/\n",
		  "a@b", "" },
		{ "0::/user.slice/user-1.slice/session-3.scope\n", "", "" },
		{ "0::/user.slice/user@1.service/app.slice/vte-spawn.scope\n", "", "" },
		{ "0::/system.slice/docker-" CONTAINER ".scope\n", "", "0123456789ab" },
		{ "4:memory:/kubepods/burstable/pod1/" CONTAINER "\n", "", "0123456789ab" },
		{ "", "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct cgroup_labels labels = cgroup_parse(cases[i][0]);

		assert_string_equal(labels.unit, cases[i][1]);
		assert_string_equal(labels.container, cases[i][2]);
	}
}

/* Above any real PID, so that nothing is found in /proc. */
#define PARENT 5000001
#define CHILD 5000002

static void map(struct processes *table, uint32_t pid, const char *line)
{
	struct change c = { .pid = pid };

	assert_true(procfs_parse_mapping(line, &c));
	processes_apply(table, &c);
}

static void mappings_follow_forks_execs_and_overlaps(void **state)
{
	struct processes *table = processes_new();

	processes_apply(table, &(struct change){ CHANGE_EXEC, .pid = PARENT, .name = "sh" });
	map(table, PARENT, "1000-5000 r-xp 00002000 fe:00 12    /bin/a b");
	processes_apply(table, &(struct change){ CHANGE_FORK, .pid = CHILD, .parent = PARENT });
	map(table, PARENT, "2000-3000 r-xp 00000000 00:00 0 ");

	const struct process *parent = processes_find(table, PARENT),
			     *child = processes_find(table, CHILD);
	assert_string_equal(process_mapping_at(parent, 0x2000)->path, "");
	assert_int_equal(process_mapping_at(parent, 0x3000)->offset, 0x4000);
	assert_null(process_mapping_at(parent, 0x5000));
	assert_string_equal(process_mapping_at(child, 0x2000)->path, "/bin/a b");
	assert_string_equal(process_service(child), "sh");

	processes_apply(table, &(struct change){ CHANGE_EXEC, .pid = CHILD, .name = "cc" });
	assert_null(process_mapping_at(child, 0x2000));
	assert_true(child->in_exec);
	map(table, CHILD, "7000-8000 r-xp 00000000 00:00 0  [vdso]");
	assert_false(child->in_exec);
	processes_apply(table, &(struct change){ CHANGE_EXIT, SECOND, CHILD });
	processes_sweep(table, SECOND + MS);
	assert_non_null(processes_find(table, CHILD));
	processes_sweep(table, MINUTE);
	assert_null(processes_find(table, CHILD));
	assert_non_null(processes_find(table, PARENT));
	processes_free(table);
}

static enum verdict add_sample(struct builder *builder, const struct batch *b, uint64_t opened_at,
			       const uint64_t frames[3])
{
	g_autofree struct sample_record *r = g_malloc0(sizeof(*r) + 3 * sizeof(*frames));

	*r = (struct sample_record){ .window = { .opened_at = opened_at, .length_ns = 100 * US },
				     .pid = (uint32_t)getpid(),
				     .user_frames = 3 };
	memcpy(r->frames, frames, 3 * sizeof(*frames));
	builder_add(builder, r);
	return ARRAY_AT(b->samples, struct batch_sample, b->samples->len - 1)->verdict;
}

static void windows_are_judged_by_function_and_stacks_end_at_data(void **state)
{
	struct namers namers = { processes_new(), files_new(), NULL };
	g_autoptr(Batch) b = batch_new();
	struct builder *builder = builder_new(b, &namers, 0);
	uint64_t here = (uintptr_t)add_sample, there = (uintptr_t)map;
	const uint64_t frames[] = { here + 1, (uintptr_t)&namers, there + 1 };

	g_array_append_vals(b->groups, &(struct batch_group){ .core_type = "" }, 1);
	processes_rescan(namers.processes);
	assert_int_equal(add_sample(builder, b, here + 2, frames), VERDICT_KEPT);
	assert_int_equal(add_sample(builder, b, there, frames), VERDICT_CROSSED);
	assert_int_equal(add_sample(builder, b, (uintptr_t)g_strdup_printf, frames),
			 VERDICT_CROSSED_MODULE);
	assert_int_equal(b->nodes->len, 1);
	assert_int_equal(ARRAY_AT(b->nodes, struct batch_node, 0)->offset, 1);
	assert_string_equal(ARRAY_AT(b->functions, struct batch_function, 0)->name, "add_sample");
	assert_string_equal(ARRAY_AT(b->modules, struct batch_module, 0)->name, "test_names");
	builder_free(builder);
	files_free(namers.files);
	processes_free(namers.processes);
}

RUN_TESTS(TEST(an_address_between_functions_has_no_name), TEST(a_lesser_source_fills_only_the_gaps),
	  TEST(demangles_cpp_and_both_rust_schemes), TEST(kernel_names_stop_where_the_text_does),
	  TEST(a_damaged_elf_file_is_read_or_refused),
	  TEST(services_come_from_units_and_containers),
	  TEST(mappings_follow_forks_execs_and_overlaps),
	  TEST(windows_are_judged_by_function_and_stacks_end_at_data))
