/*
 * Functions that differ in how often they enter the kernel, for the arm64 guest.
 *
 *   ratios run ROUNDS [LONGER]   calls them in turn, each call LONGER times its usual length
 *   ratios compute ROUNDS        calls only the one that stays out of the kernel
 *   ratios count                 counts over one long call of each, and prints that truth as JSON
 */
#include <err.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
#define INLINE __attribute__((always_inline)) static inline
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PAGE_BYTES 4096
/* Long enough that reading the counters is lost in it. */
#define CALLS_COUNTED 40

static char page[PAGE_BYTES] __attribute__((aligned(PAGE_BYTES)));

INLINE void execute(long instructions)
{
	long turns = instructions / 2;

	__asm__ volatile("1: subs %0, %0, #1\n"
			 "   b.ne 1b"
			 : "+r"(turns)
			 :
			 : "cc");
}

/* Not through libc, whose wrapper would be the function that entered the kernel. */
INLINE void enter_kernel(long number, long a, long b, long c)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;

	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
}

INLINE void call_every(long instructions, long turns)
{
	while (turns-- > 0) {
		execute(instructions);
		enter_kernel(SYS_getppid, 0, 0, 0);
	}
}

INLINE void fault_every(long instructions, long turns)
{
	while (turns-- > 0) {
		execute(instructions);
		*(volatile char *)page = 1;
		enter_kernel(SYS_madvise, (long)page, PAGE_BYTES, MADV_DONTNEED);
	}
}

FUNCTION static void compute(long turns)
{
	execute(1000 * turns);
}

FUNCTION static void call_seldom(long turns)
{
	call_every(600, turns);
}

FUNCTION static void call_often(long turns)
{
	call_every(100, turns);
}

FUNCTION static void fault_often(long turns)
{
	fault_every(3000, turns);
}

/* The turns make each call about 200,000 instructions long. */
static const struct function {
	const char *name;
	void (*call)(long turns);
	long turns;
} functions[] = {
	{ "compute", compute, 140 },
	{ "call_seldom", call_seldom, 160 },
	{ "call_often", call_often, 380 },
	{ "fault_often", fault_often, 20 },
};

/* As a read of the group lays it out. */
struct reading {
	uint64_t members, ns, cycles, instructions, faults;
};

static int open_counter(uint32_t type, uint64_t config, int leader)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = type,
		.config = config,
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, leader, 0);

	if (fd < 0)
		err(1, "open a counter");
	return fd;
}

static struct reading read_group(int leader)
{
	struct reading r;

	if (read(leader, &r, sizeof(r)) != sizeof(r))
		err(1, "read the counters");
	return r;
}

static void count(void)
{
	int leader = open_counter(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, -1);

	open_counter(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, leader);
	open_counter(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, leader);
	/* Some kernels start a software member only when the group is next scheduled. */
	usleep(1000);
	for (const struct function *f = functions; f < functions + COUNT(functions); f++) {
		struct reading a = read_group(leader);

		f->call(CALLS_COUNTED * f->turns);

		struct reading b = read_group(leader);
		printf("%s\"%s\": {\"ns\": %" PRIu64 ", \"cycles\": %" PRIu64
		       ", \"instructions\": %" PRIu64 ", \"faults\": %" PRIu64 "}",
		       f == functions ? "{" : ", ", f->name, b.ns - a.ns, b.cycles - a.cycles,
		       b.instructions - a.instructions, b.faults - a.faults);
	}
	puts("}");
}

FUNCTION static void take_turns(long rounds, long longer)
{
	while (rounds-- > 0)
		for (size_t i = 0; i < COUNT(functions); i++)
			functions[i].call(longer * functions[i].turns);
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "count") == 0)
		count();
	else if (argc >= 3 && strcmp(argv[1], "run") == 0)
		take_turns(strtol(argv[2], NULL, 10), argc > 3 ? strtol(argv[3], NULL, 10) : 1);
	else if (argc == 3 && strcmp(argv[1], "compute") == 0)
		compute(strtol(argv[2], NULL, 10) * functions[0].turns);
	else
		errx(2, "usage: ratios count | run ROUNDS [LONGER] | compute ROUNDS");
	return 0;
}
