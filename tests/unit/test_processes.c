/* What is known of processes, from changes, from /proc, and after changes were lost. */
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent/process/processes.h"
#include "agent/process/procfs.h"
#include "base/array.h"
#include "tests/unit/fixtures.h"

/* Above any real PID, so that nothing is found in /proc. */
#define PARENT 5000001
#define CHILD 5000002

static void map(struct processes *table, uint32_t pid, const char *lines)
{
	g_autofree char *text = g_strdup(lines);

	procfs_parse_maps(text, (struct change){ .time_ns = 1, .pid = pid }, processes_apply,
			  table);
}

static struct processes *table_with(const char *lines)
{
	struct processes *table = processes_new();

	processes_apply(table, &(struct change){ CHANGE_EXEC, 1, PARENT, .name = "sh" });
	map(table, PARENT, lines);
	return table;
}

static const struct mapping *at(struct processes *table, uint32_t pid, uint64_t address)
{
	return mappings_at(processes_find(table, pid)->mappings, address);
}

static uint64_t offset_of(const struct backing *b, uint64_t address)
{
	return address - b->start + b->offset;
}

static void mappings_follow_forks_execs_and_overlaps(void **state)
{
	struct processes *table = table_with("1000-5000 r-xp 00002000 fe:00 12    /bin/a b");

	processes_apply(table, &(struct change){ CHANGE_FORK, 1, CHILD, PARENT });
	map(table, PARENT, "2000-3000 r-xp 00000000 fe:00 13 /lib/b");
	assert_string_equal(at(table, PARENT, 0x1fff)->own->path, "/bin/a b");
	assert_string_equal(at(table, PARENT, 0x2000)->own->path, "/lib/b");
	assert_null(at(table, PARENT, 0x2000)->under);
	assert_int_equal(offset_of(at(table, PARENT, 0x3000)->own, 0x3000), 0x4000);
	assert_null(at(table, PARENT, 0xfff));
	assert_null(at(table, PARENT, 0x5000));
	assert_string_equal(at(table, CHILD, 0x2000)->own->path, "/bin/a b");
	assert_string_equal(processes_find(table, CHILD)->command, "sh");

	processes_apply(table, &(struct change){ CHANGE_EXEC, 2, CHILD, .name = "cc" });
	assert_null(at(table, CHILD, 0x2000));
	processes_apply(table, &(struct change){ CHANGE_EXIT, SECOND, CHILD });
	processes_sweep(table, SECOND + MS);
	assert_non_null(processes_find(table, CHILD));
	processes_sweep(table, MINUTE);
	assert_null(processes_find(table, CHILD));
	assert_non_null(processes_find(table, PARENT));
	processes_free(table);
}

static void the_last_mapping_at_each_address_holds(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	g_autoptr(GArray) mappings = mappings_new();
	uint64_t truth[64] = { 0 };

	for (uint64_t inode = 1; inode < 2000; inode++) {
		uint64_t start = g_rand_int(rand) % 56, end = start + 1 + g_rand_int(rand) % 8;

		mappings_add(mappings,
			     &(struct change){ .start = start,
					       .end = end,
					       .inode = inode,
					       .name = g_rand_boolean(rand) ? "/a" : "" });
		for (uint64_t i = 0; i < G_N_ELEMENTS(truth); i++) {
			const struct mapping *m = mappings_at(mappings, i);

			truth[i] = i >= start && i < end ? inode : truth[i];
			assert_int_equal(m ? m->own->inode : 0, truth[i]);
		}
	}
}

static void memory_over_a_file_remembers_it_until_it_is_known_to_differ(void **state)
{
	struct processes *table = table_with("2000-4000 r-xp 00001000 fe:00 12 /bin/a");

	map(table, PARENT, "1000-5000 r-xp 00000000 00:00 0 ");
	map(table, PARENT, "1000-5000 r-xp 00000000 00:01 7 /memfd:text (deleted)");
	assert_null(at(table, PARENT, 0x1fff)->under);
	assert_null(at(table, PARENT, 0x4000)->under);
	assert_int_equal(offset_of(at(table, PARENT, 0x3000)->under, 0x3000), 0x2000);

	mappings_at(processes_find(table, PARENT)->mappings, 0x3000)->copy = COPY_FALSE;
	map(table, PARENT, "2000-4000 r-xp 00000000 00:00 0 ");
	assert_null(at(table, PARENT, 0x3000)->under);
	processes_free(table);
}

static void proc_shows_a_copy_as_a_gap_in_its_file(void **state)
{
	struct processes *table = table_with("1000-2000 r--p 00000000 103:02 12   /bin/a\n"
					     "2000-4000 r-xp 00000000 00:00 0 \n"
					     "4000-5000 r--p 00003000 103:02 12   /bin/a\n"
					     "7000-8000 r-xp 00000000 00:00 0     [anon:text]\n"
					     "8000-9000 r--p 00005000 103:02 13   /lib/b\n"
					     "b000-c000 rwxp 00000000 00:00 0 \n"
					     "c000-d000 r--p 00000000 103:02 14   /lib/c\n"
					     "e000-f000 r-");
	const struct backing *program = at(table, PARENT, 0x2000)->under;

	assert_null(at(table, PARENT, 0x1000));
	assert_true(program->is_program);
	assert_int_equal(program->device, makedev(0x103, 2));
	assert_int_equal(offset_of(program, 0x2000), 0x1000);
	assert_int_equal(offset_of(at(table, PARENT, 0x7000)->under, 0x7000), 0x4000);
	assert_null(at(table, PARENT, 0xb000)->under);
	assert_null(at(table, PARENT, 0xe000));
	processes_free(table);
}

static void forks_cannot_multiply_mappings_without_end(void **state)
{
	struct processes *table = table_with("1000-2000 r-xp 00000000 fe:00 12 /bin/a");
	size_t total = 0;

	for (uint64_t i = 2; i < 10000; i++)
		processes_apply(table, &(struct change){ CHANGE_MAP, 1, PARENT, 0, i << 12,
							 (i + 1) << 12, .name = "" });
	map(table, PARENT, "f0000000-f0001000 r-xp 00000000 fe:00 13 /lib/b");
	for (uint32_t pid = CHILD; pid < CHILD + 100; pid++) {
		processes_apply(table, &(struct change){ CHANGE_FORK, 1, pid, PARENT });
		total += processes_find(table, pid)->mappings->len;
		assert_non_null(at(table, pid, 0x1000));
		assert_non_null(at(table, pid, 0xf0000000));
	}
	assert_in_range(total, 30000, 100000);
	processes_free(table);
}

static struct sample_record sample_of(uint32_t pid, uint64_t started_ns, uint64_t start_stack)
{
	return (struct sample_record){ .window.closed_ns = 2,
				       .pid = pid,
				       .visible_tid = pid,
				       .started_ns = started_ns,
				       .start_stack = start_stack };
}

static void a_sample_of_another_program_gets_none_of_the_old_mappings(void **state)
{
	const struct sample_record first = sample_of(PARENT, 10, 0x7000),
				   others[] = { sample_of(PARENT, 11, 0x7000),
						sample_of(PARENT, 10, 0x7100) };

	for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
		struct processes *table = table_with("1000-2000 r-xp 00000000 fe:00 12 /bin/a");

		assert_int_equal(processes_sampled(table, &first)->mappings->len, 1);
		assert_int_equal(processes_sampled(table, &others[i])->mappings->len, 0);
		processes_free(table);
	}
}

static void after_a_loss_a_process_that_has_gone_keeps_only_its_program(void **state)
{
	struct processes *table = table_with("1000-2000 r-xp 00000000 fe:00 12 /bin/a\n"
					     "3000-4000 r-xp 00000000 fe:00 13 /lib/b");
	const struct sample_record r = sample_of(PARENT, 10, 0x7000);

	processes_sampled(table, &r);
	processes_doubt(table, SECOND);
	processes_sampled(table, &r);
	assert_non_null(at(table, PARENT, 0x1000));
	assert_null(at(table, PARENT, 0x3000));
	processes_sweep(table, MINUTE);
	assert_null(processes_find(table, PARENT));
	processes_free(table);
}

static void after_a_loss_a_running_process_is_read_again(void **state)
{
	struct processes *table = processes_new();
	uint32_t pid = (uint32_t)getpid();
	struct program self;

	assert_true(procfs_program(pid, &self));
	procfs_scan_one(pid, processes_apply, table);

	struct sample_record r =
		sample_of(pid, self.started_ticks * (uint64_t)(SECOND / sysconf(_SC_CLK_TCK)),
			  self.start_stack);
	void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t fresh = (uintptr_t)page;
	int64_t loss_ns = monotonic_ns();

	assert_null(mappings_at(processes_sampled(table, &r)->mappings, fresh));
	processes_doubt(table, loss_ns);
	assert_non_null(mappings_at(processes_sampled(table, &r)->mappings, fresh));
	assert_true(at(table, pid, (uintptr_t)map)->own->time_ns < loss_ns);

	/* A change from before the loss may still be waiting. */
	processes_apply(table, &(struct change){ CHANGE_MAP, loss_ns - 1, pid, 0, fresh, fresh + 1,
						 .name = "/lib/unloaded" });
	assert_string_equal(at(table, pid, fresh)->own->path, "");
	processes_free(table);
}

RUN_TESTS(TEST(mappings_follow_forks_execs_and_overlaps),
	  TEST(the_last_mapping_at_each_address_holds),
	  TEST(memory_over_a_file_remembers_it_until_it_is_known_to_differ),
	  TEST(proc_shows_a_copy_as_a_gap_in_its_file),
	  TEST(forks_cannot_multiply_mappings_without_end),
	  TEST(a_sample_of_another_program_gets_none_of_the_old_mappings),
	  TEST(after_a_loss_a_process_that_has_gone_keeps_only_its_program),
	  TEST(after_a_loss_a_running_process_is_read_again))
