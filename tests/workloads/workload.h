/* What the workloads share. Each times its own functions, and prints that truth as JSON. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* External, so that the compiler makes no specialised copy under another name. */
#define FUNCTION __attribute__((noinline))
#define INLINE __attribute__((always_inline)) static inline
#define ARENA_PAGES 4096

struct truth {
	const char *name;
	double ns, faults;
};

struct arena {
	char *base;
	long page_bytes, used;
};

INLINE int64_t read_clock(clockid_t clock)
{
	struct timespec t;

	clock_gettime(clock, &t);
	return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

/* A clock that takes no call, so that its time stays inside its function. */
INLINE uint64_t ticks(void)
{
#if defined(__aarch64__)
	uint64_t value;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(value));
	return value;
#else
	return __builtin_ia32_rdtsc();
#endif
}

INLINE double ticks_per_us(void)
{
	int64_t start_ns = read_clock(CLOCK_MONOTONIC);
	uint64_t start = ticks();

	usleep(20000);
	return 1000.0 * (double)(ticks() - start) /
	       (double)(read_clock(CLOCK_MONOTONIC) - start_ns);
}

/* A chain of dependent multiplications, a few cycles a turn. */
INLINE void burn(long turns)
{
	uint64_t x = 3;

	for (long i = 0; i < turns; i++) {
		x = x * x + 1;
		__asm__ volatile("" : "+r"(x));
	}
}

INLINE double turns_per_us(void)
{
	int64_t least = INT64_MAX;

	for (int round = 0; round < 20; round++) {
		int64_t start = read_clock(CLOCK_MONOTONIC);

		burn(100000);

		int64_t ns = read_clock(CLOCK_MONOTONIC) - start;
		least = ns < least ? ns : least;
	}
	return 100000 * 1000.0 / (double)least;
}

INLINE struct arena arena_new(void)
{
	struct arena a = { .page_bytes = sysconf(_SC_PAGESIZE) };
	size_t bytes = (size_t)(ARENA_PAGES * a.page_bytes);

	a.base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (a.base == MAP_FAILED)
		abort();
	/* So that each page is one fault. */
	madvise(a.base, bytes, MADV_NOHUGEPAGE);
	return a;
}

INLINE void fault(struct arena *a)
{
	*(volatile char *)(a->base + a->page_bytes * a->used++) = 1;
}

/* Gives the pages back, so that touching them faults again. */
INLINE void arena_reset(struct arena *a)
{
	madvise(a->base, (size_t)(a->used * a->page_bytes), MADV_DONTNEED);
	a->used = 0;
}

INLINE double argument(int argc, char **argv, int i, double otherwise)
{
	return argc > i ? strtod(argv[i], NULL) : otherwise;
}

/* Shares are of total_ns, which includes whatever ran between the functions. */
INLINE void print_truth(const struct truth *truths, int n, double total_ns)
{
	for (int i = 0; i < n; i++)
		printf("%s\"%s\": {\"share\": %.4f, \"faults_per_ms\": %.3f}", i ? ", " : "{",
		       truths[i].name, truths[i].ns / total_ns,
		       1e6 * truths[i].faults / truths[i].ns);
	puts("}");
}
