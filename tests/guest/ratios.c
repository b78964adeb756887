/*
 * Functions that differ in how often they enter the kernel, for the arm64 guest.
 *
 *   ratios run ROUNDS [LONGER]   calls them in turn, each call LONGER times its usual length
 *   ratios compute ROUNDS        calls only the one that stays out of the kernel
 *   ratios count                 counts over one long call of each, and prints that truth as JSON
 */
#include <stdlib.h>
#include <string.h>

#include "steps.h"

/* Long enough that reading the counters is lost in it. */
#define CALLS_COUNTED 40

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

static void count(void)
{
	int leader = open_counters();

	for (const struct function *f = functions; f < functions + COUNT(functions); f++) {
		struct reading before = read_counters(leader);

		f->call(CALLS_COUNTED * f->turns);
		print_counted(f == functions ? "{" : ", ", f->name, before, read_counters(leader));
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
