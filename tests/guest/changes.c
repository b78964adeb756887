/*
 * changes ROUNDS [worse]: three functions take turns. When it is worse, one does twice the work,
 * and one does the same work in smaller pieces, and so enters the kernel far more often.
 */
#include <stdlib.h>

#include "steps.h"

FUNCTION static void steady(void)
{
	execute(200000);
}

FUNCTION static void grows(long factor)
{
	execute(200000 * factor);
}

FUNCTION static void stalls(long pieces)
{
	call_every(160000 / pieces, pieces);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: changes ROUNDS [worse]");
	for (long rounds = strtol(argv[1], NULL, 10); rounds > 0; rounds--) {
		steady();
		grows(argc > 2 ? 2 : 1);
		stalls(argc > 2 ? 800 : 80);
	}
	return 0;
}
