/*
 * Work for event samples, in the arm64 guest.
 *
 *   flurry run CALLS     short calls of three functions, in random order
 *   flurry count CALLS   counts over CALLS of each alone, and prints that truth as JSON
 *   flurry total CALLS   like run, and prints what it counted meanwhile
 *   flurry storm CALM_MS STORM_MS [PID]
 *                        seldom enters the kernel, and then all the time, while PID is stopped.
 *                        Prints the PMU's interrupts in each tenth of the storm.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "steps.h"

#define STORM_PARTS 10
/* Seldom, since taking a fault's stack is slow here, and that would count as the function's own. */
#define CALLS_PER_FAULT 128

static char drawn[1024];

/* One entry for much time in the kernel, since entries are slow to emulate. */
INLINE void draw_random(long bytes)
{
	enter_kernel(SYS_getrandom, (long)drawn, bytes, 0);
}

FUNCTION static void compute(void)
{
	execute(3000);
}

FUNCTION static void call_kernel(void)
{
	execute(1000);
	draw_random(16);
}

FUNCTION static void fault(void)
{
	static unsigned int calls;

	call_every(700, 2);
	if (++calls % CALLS_PER_FAULT == 0)
		fault_every(2, 1);
}

static const struct function {
	const char *name;
	void (*call)(void);
} functions[] = { { "compute", compute }, { "call_kernel", call_kernel }, { "fault", fault } };

FUNCTION static void shuffle(long calls)
{
	for (uint64_t random = 1; calls-- > 0;) {
		random = random * 6364136223846793005ULL + 1442695040888963407ULL;
		functions[(random >> 32) % COUNT(functions)].call();
	}
}

static void count(long calls)
{
	int leader = open_counters();

	for (const struct function *f = functions; f < functions + COUNT(functions); f++) {
		struct reading before = read_counters(leader);

		for (long i = 0; i < calls; i++)
			f->call();
		print_counted(f == functions ? "{" : ", ", f->name, before, read_counters(leader));
	}
	puts("}");
}

static void total(long calls)
{
	int leader = open_counters();
	struct reading before = read_counters(leader);

	shuffle(calls);
	print_counted("{", "total", before, read_counters(leader));
	puts("}");
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static long pmu_interrupts(void)
{
	FILE *file = fopen("/proc/interrupts", "r");
	char line[256];
	long n = -1;

	while (file && fgets(line, sizeof(line), file))
		if (strstr(line, "arm-pmu"))
			n = strtol(strchr(line, ':') + 1, NULL, 10);
	if (n < 0)
		errx(1, "/proc/interrupts does not have the PMU");
	fclose(file);
	return n;
}

FUNCTION static void calm(void)
{
	execute(500000);
}

FUNCTION static void rage(void)
{
	execute(4000);
	draw_random(sizeof(drawn));
}

static void repeat(void (*call)(void), long ms)
{
	for (long end_ms = now_ms() + ms; now_ms() < end_ms;)
		call();
}

static void storm(long calm_ms, long storm_ms, pid_t stopped)
{
	repeat(calm, calm_ms);
	if (stopped && kill(stopped, SIGSTOP) < 0)
		err(1, "stop %d", stopped);
	for (long part = 0, before = pmu_interrupts(), after; part < STORM_PARTS; part++) {
		repeat(rage, storm_ms / STORM_PARTS);
		after = pmu_interrupts();
		printf("%s%ld", part ? ", " : "[", after - before);
		before = after;
	}
	puts("]");
	if (stopped) {
		kill(stopped, SIGCONT);
		repeat(rage, storm_ms);
	}
}

int main(int argc, char **argv)
{
	long n = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (argc == 3 && strcmp(argv[1], "run") == 0)
		shuffle(n);
	else if (argc == 3 && strcmp(argv[1], "count") == 0)
		count(n);
	else if (argc == 3 && strcmp(argv[1], "total") == 0)
		total(n);
	else if (argc >= 4 && strcmp(argv[1], "storm") == 0)
		storm(n, strtol(argv[3], NULL, 10), argc > 4 ? strtol(argv[4], NULL, 10) : 0);
	else
		errx(2, "usage: flurry run|count|total CALLS | storm CALM_MS STORM_MS [PID]");
	return 0;
}
