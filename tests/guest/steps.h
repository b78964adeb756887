/* What the arm64 guest's workloads are made of, and how they count their own truth. */
#pragma once

#include <err.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
#define INLINE __attribute__((always_inline)) static inline
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PAGE_BYTES 4096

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

/* As a read of the group lays it out. */
struct reading {
	uint64_t members, ns, cycles, instructions, faults;
};

static inline int open_counter(uint32_t type, uint64_t config, int leader)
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

static inline struct reading read_counters(int leader)
{
	struct reading r;

	if (read(leader, &r, sizeof(r)) != sizeof(r))
		err(1, "read the counters");
	return r;
}

/* Returns the group's leader. */
static inline int open_counters(void)
{
	int leader = open_counter(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, -1);

	open_counter(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, leader);
	open_counter(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, leader);
	/* Some kernels start a software member only when the group is next scheduled. */
	usleep(1000);
	return leader;
}

/* As a member of a JSON object. */
static inline void print_counted(const char *lead, const char *name, struct reading a,
				 struct reading b)
{
	printf("%s\"%s\": {\"ns\": %" PRIu64 ", \"cycles\": %" PRIu64 ", \"instructions\": %" PRIu64
	       ", \"faults\": %" PRIu64 "}",
	       lead, name, b.ns - a.ns, b.cycles - a.cycles, b.instructions - a.instructions,
	       b.faults - a.faults);
}
