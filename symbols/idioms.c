#include "symbols/idioms.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define ENDBR "\xf3\x0f\x1e\xfa"
#define PUSH_RBP "\x55"
#define MOV_RSP_RBP "\x48\x89\xe5"
#define RET "\xc3"
#define SYSCALL "\x0f\x05"
#define TEST_RAX_JL "\x48\x85\xc0\x7c"

/* Page faults hit the C runtime's constructors at their first instructions. */
static const struct idiom {
	const char *before, *after;
	struct step step;
} x86_idioms[] = {
	{ "", ENDBR, { STEP_FRAMED } },
	{ ENDBR, "", { STEP_FRAMED } },
	{ "", PUSH_RBP MOV_RSP_RBP, { STEP_FRAMED } },
	{ PUSH_RBP, MOV_RSP_RBP, { STEP_FRAMED, .offset = 8 } },
	{ "", RET, { STEP_FRAMED } },
	{ SYSCALL, TEST_RAX_JL, { STEP_CLONE } },
};

static bool matches(const struct idiom *idiom, const uint8_t *at)
{
	return memcmp(at - strlen(idiom->before), idiom->before, strlen(idiom->before)) == 0 &&
	       memcmp(at, idiom->after, strlen(idiom->after)) == 0;
}

struct step idiom_step(const struct machine *machine, const uint8_t code[2 * IDIOM_REACH])
{
	const uint8_t *at = code + IDIOM_REACH;
	size_t len = machine->sigreturn_bytes;

	/* The address may be just before it, as a call's would be, or just after. */
	if (memmem(at - len, 2 * len + 1, machine->sigreturn, len))
		return (struct step){ STEP_SIGNAL };
	for (size_t i = 0; machine == &machine_x86_64 && i < G_N_ELEMENTS(x86_idioms); i++)
		if (matches(&x86_idioms[i], at))
			return x86_idioms[i].step;
	return (struct step){ STEP_UNKNOWN };
}
