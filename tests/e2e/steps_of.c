/* steps_of FILE: for each address on standard input, the unwind rules, as readelf writes them. */
#include <fcntl.h>
#include <stdio.h>

#include "base/log.h"
#include "symbols/image.h"

static void print_step(const struct step *step)
{
	if (step->kind != STEP_RULES) {
		puts(step->kind == STEP_ROOT     ? "root"
		     : step->kind == STEP_SIGNAL ? "signal"
						 : "none");
		return;
	}
	if (step->expression_bytes)
		printf("exp");
	else
		printf("%d%+d", step->reg, step->offset);
	/* The return address, and the frame pointer. */
	for (const struct register_rule *rule = step->rules; rule < step->rules + 2; rule++) {
		if (rule->how == RULE_AT_CFA)
			printf(" c%+d", rule->offset);
		else
			printf(rule->how == RULE_SAME ? " u" : " other");
	}
	puts("");
}

int main(int argc, char **argv)
{
	int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
	g_autoptr(Image) image = NULL;
	struct place place;
	struct error err;
	char line[64];

	if (image_read(fd, NULL, &image, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	while (fgets(line, sizeof(line), stdin)) {
		image_place(image, fd, g_ascii_strtoull(line, NULL, 16), &place);
		print_step(&place.step);
	}
	return 0;
}
